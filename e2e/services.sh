#!/usr/bin/env bash
# Runs a command beside a fresh Kafka broker, MinIO, Azurite, moto and Vault: services.sh ADDRESS COMMAND...
# They listen on ADDRESS, and the command learns of them from CULVERT_E2E_* variables.
# CULVERT_E2E_BROKERS=3 starts three brokers. CULVERT_E2E_STORED names an archive, whose folder `kafka-1` is the
# broker's data. The command finds the rest of it in CULVERT_E2E_WORK.
set -euo pipefail
host=$1
shift
work=$(mktemp -d)
pids=()
export CULVERT_E2E_BROKERS=${CULVERT_E2E_BROKERS:-1} CULVERT_E2E_WORK=$work
mapfile -t nodes < <(seq "$CULVERT_E2E_BROKERS")
[[ -z ${CULVERT_E2E_STORED:-} ]] || tar -xSf "$CULVERT_E2E_STORED" -C "$work"

stop() {
  local status=$?
  kill -KILL "${pids[@]}" 2>/dev/null || true
  cat "$work"/kafka-*.pid 2>/dev/null | xargs kill -KILL 2>/dev/null || true
  wait 2>/dev/null
  ((status == 0)) || tail -n 15 "$work"/*.log >&2
  rm -rf "$work"
}
trap stop EXIT

start() {
  "${@:2}" </dev/null >"$work/$1.log" 2>&1 &
  pids+=($!)
}

await() {
  local deadline=$((SECONDS + 120))
  until "$@" >"$work/await.out" 2>&1; do
    if ((SECONDS > deadline)); then
      echo "services: gave up on: $*" >&2
      exit 1
    fi
    sleep 0.3
  done
}

read -r s3 kms console blobs vault free < <(python3 -c '
import socket, sys
print(*(server.getsockname()[1] for server in [socket.create_server((sys.argv[1], 0)) for _ in range(int(sys.argv[2]))]))' \
  "$host" $((5 + 12 * ${#nodes[@]})))
read -ra free <<<"$free"
ports_of() {
  read -r secure plain controller front1 back1 front2 back2 other mutual expired stranger rotating <<<"${free[*]:12*($1-1):12}"
}
# A test that wants to cut the network puts a proxy on the first address of each pair, which the broker advertises.
for node in "${nodes[@]}"; do
  ports_of "$node"
  voters+=,$node@$host:$controller plains+=,$host:$plain
  proxied1+=",$host:$front1 $host:$back1" proxied2+=",$host:$front2 $host:$back2"
done

# No test may reach a real cloud account, or probe for one.
unset "${!AWS_@}" "${!VAULT_@}" {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
export AWS_EC2_METADATA_DISABLED=true AWS_ACCESS_KEY_ID=test-access-key AWS_SECRET_ACCESS_KEY=test-secret-key
export AWS_REGION=us-east-1 AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null
export CULVERT_E2E_KAFKA=$host:$secure CULVERT_E2E_KAFKA_PLAIN=${plains#,} CULVERT_E2E_CA=$work/ca.crt
export CULVERT_E2E_S3=http://$host:$s3 CULVERT_E2E_KMS=http://$host:$kms CULVERT_E2E_AZURE=http://$host:$blobs/tester
export CULVERT_E2E_AZURE_KEY=dGVzdC1rZXk= CULVERT_E2E_PROXIED_1=${proxied1#,} CULVERT_E2E_PROXIED_2=${proxied2#,}
export VAULT_ADDR=https://$host:$vault VAULT_TOKEN=test-root-token VAULT_CACERT=$work/vault-ca.pem
export CULVERT_E2E_PKI=$work CULVERT_E2E_KAFKA_OTHER=$host:$other CULVERT_E2E_KAFKA_MUTUAL=$host:$mutual
export CULVERT_E2E_KAFKA_EXPIRED=$host:$expired CULVERT_E2E_KAFKA_STRANGER=$host:$stranger CULVERT_E2E_KAFKA_ROTATING=$host:$rotating

request=(openssl req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes)
# issue NAME AUTHORITY DAYS HOST
issue() {
  "${request[@]}" -subj /CN=broker -addext "subjectAltName=$4" -keyout "$work/$1.pem" -out "$work/$1.csr"
  openssl x509 -req -in "$work/$1.csr" -copy_extensions copy -CA "$work/$2.crt" -CAkey "$work/$2.key" -days "$3" >>"$work/$1.pem"
}
{
  for name in ca next-ca; do "${request[@]}" -x509 -days 7 -subj "/CN=test-$name" -keyout "$work/$name.key" -out "$work/$name.crt"; done
  issue broker ca 7 "IP:$host"
  issue expired ca 0 "IP:$host"
  issue stranger ca 7 DNS:elsewhere.invalid
  issue rotating ca 7 "IP:$host"
  issue next-rotating next-ca 7 "IP:$host"
} 2>"$work/openssl.log"
cat "$work/ca.crt" "$work/next-ca.crt" >"$work/rotating-trust.pem"

# The plain listener is the administrator's. On those with a login, a user has only what ACLs grant.
# A new topic gets one replica unless it asks for more, as by Kafka's default. Stored offsets never expire.
properties() {
  ports_of "$1"
  local logins=OTHER://$host:$other,MUTUAL://$host:$mutual,EXPIRED://$host:$expired,STRANGER://$host:$stranger,ROTATING://$host:$rotating
  local modules=org.apache.kafka.common.security
  cat <<END
process.roles=broker,controller
node.id=$1
controller.quorum.voters=${voters#,}
controller.listener.names=CONTROLLER
listeners=SECURE://$host:$secure,PLAIN://$host:$plain,CONTROLLER://$host:$controller,ONE://$host:$back1,TWO://$host:$back2,$logins
advertised.listeners=SECURE://$host:$secure,PLAIN://$host:$plain,ONE://$host:$front1,TWO://$host:$front2,$logins
listener.security.protocol.map=SECURE:SASL_SSL,PLAIN:PLAINTEXT,CONTROLLER:PLAINTEXT,ONE:PLAINTEXT,TWO:PLAINTEXT,\
OTHER:SASL_SSL,MUTUAL:SSL,EXPIRED:SSL,STRANGER:SSL,ROTATING:SASL_SSL
inter.broker.listener.name=PLAIN
ssl.keystore.type=PEM
ssl.keystore.location=$work/broker.pem
sasl.enabled.mechanisms=SCRAM-SHA-256,SCRAM-SHA-512
listener.name.secure.scram-sha-256.sasl.jaas.config=$modules.scram.ScramLoginModule required;
listener.name.secure.scram-sha-512.sasl.jaas.config=$modules.scram.ScramLoginModule required;
listener.name.other.sasl.enabled.mechanisms=PLAIN,OAUTHBEARER
listener.name.other.plain.sasl.jaas.config=$modules.plain.PlainLoginModule required user_login="login-password";
listener.name.other.oauthbearer.sasl.jaas.config=$modules.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";
listener.name.other.oauthbearer.connections.max.reauth.ms=60000
ssl.truststore.type=PEM
ssl.truststore.location=$work/ca.crt
ssl.principal.mapping.rules=RULE:^CN=(.*)\$/\$1/
listener.name.mutual.ssl.client.auth=required
listener.name.expired.ssl.keystore.location=$work/expired.pem
listener.name.stranger.ssl.keystore.location=$work/stranger.pem
listener.name.rotating.ssl.client.auth=required
listener.name.rotating.ssl.keystore.location=$work/rotating.pem
listener.name.rotating.ssl.truststore.location=$work/rotating-trust.pem
listener.name.rotating.sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.rotating.scram-sha-512.sasl.jaas.config=$modules.scram.ScramLoginModule required;
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
auto.create.topics.enable=false
log.dirs=$work/kafka-$1
offsets.retention.minutes=2000000000
offsets.topic.replication.factor=${#nodes[@]}
offsets.topic.num.partitions=3
transaction.state.log.replication.factor=${#nodes[@]}
transaction.state.log.min.isr=$((${#nodes[@]} / 2 + 1))
transaction.state.log.num.partitions=3
group.initial.rebalance.delay.ms=0
log.cleaner.backoff.ms=500
END
}
users=()
for user in tester login; do users+=(--add-scram "SCRAM-SHA-256=[name=$user,password=$user-password]"); done
for user in payments spend login rotor; do users+=(--add-scram "SCRAM-SHA-512=[name=$user,password=$user-password]"); done
java=(java -Xmx1g -XX:+UseSerialGC -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -cp "$CULVERT_KAFKA_CLASSPATH")
# Three optimising compilers would take most of two cores.
((${#nodes[@]} == 1)) || java+=(-XX:TieredStopAtLevel=1)

start minio env MINIO_ROOT_USER=$AWS_ACCESS_KEY_ID MINIO_ROOT_PASSWORD=$AWS_SECRET_ACCESS_KEY MINIO_UPDATE=off MINIO_BROWSER=off \
  minio server --quiet --certs-dir "$work/minio-certs" --address "$host:$s3" --console-address "$host:$console" "$work/minio"
start azurite env "AZURITE_ACCOUNTS=tester:$CULVERT_E2E_AZURE_KEY" "$CULVERT_AZURITE/node" "$CULVERT_AZURITE/azurite-blob" \
  --silent --disableTelemetry --inMemoryPersistence --skipApiVersionCheck --blobHost "$host" --blobPort "$blobs"
start moto moto_server -H "$host" -p "$kms"
start vault vault server -dev -dev-no-store-token -dev-root-token-id "$VAULT_TOKEN" -dev-listen-address "$host:$vault" \
  -dev-tls -dev-tls-san "$host" -dev-tls-cert-dir "$work"
export CULVERT_E2E_VAULT_PID=${pids[-1]}
# A test may kill a broker. It is started again once the test has removed the file with its process id.
broker() {
  properties "$1" >"$work/kafka-$1.properties"
  "${java[@]}" kafka.tools.StorageTool format --ignore-formatted -t culvert-test-cluster-0 -c "$work/kafka-$1.properties" \
    "${users[@]}" >/dev/null
  while true; do
    "${java[@]}" kafka.Kafka "$work/kafka-$1.properties" &
    echo $! >"$work/kafka-$1.pid"
    wait $! || true
    while [[ -e $work/kafka-$1.pid ]]; do sleep 0.2; done
  done
}
for node in "${nodes[@]}"; do start "kafka-$node" broker "$node"; done

aws() { curl -fsS --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" --aws-sigv4 "aws:amz:$AWS_REGION:$1" "${@:2}"; }
call_kms() { aws kms -H "X-Amz-Target: TrentService.$1" -H 'Content-Type: application/x-amz-json-1.1' -d "$2" "$CULVERT_E2E_KMS/"; }
await aws s3 -X PUT "$CULVERT_E2E_S3/stream-state"
await aws s3 -X PUT "$CULVERT_E2E_S3/public"
await aws s3 -X PUT "$CULVERT_E2E_S3/public?policy=" -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' -d '{"Version": "2012-10-17",
  "Statement": [{"Effect": "Allow", "Principal": "*", "Action": "s3:*", "Resource": ["arn:aws:s3:::public", "arn:aws:s3:::public/*"]}]}'
await call_kms CreateKey '{}'
key=$(python3 -c 'import json, sys; print(json.load(sys.stdin)["KeyMetadata"]["KeyId"])' <"$work/await.out")
await call_kms CreateAlias "{\"AliasName\": \"alias/stream-state\", \"TargetKeyId\": \"$key\"}"
await aws secretsmanager -H 'X-Amz-Target: secretsmanager.CreateSecret' -H 'Content-Type: application/x-amz-json-1.1' \
  -d '{"Name": "kafka/login", "SecretString": "{\"username\": \"login\", \"password\": \"login-password\"}"}' "$CULVERT_E2E_KMS/"
await vault secrets enable transit
await python3 e2e/azure_container.py stream-state
for address in ${plains//,/ }; do await bash -c ": </dev/tcp/${address/://}"; done

"$@"
