use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};

use super::*;

const TOKEN_SECONDS: i64 = 10;

/// Hands the client `login` the unsigned tokens that Kafka's built-in validator takes.
fn token_endpoint() -> String {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/token", server.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in server.incoming().flatten() {
            let mut request = BufReader::new(&stream);
            let head = Vec::from_iter(
                (&mut request).lines().map_while(Result::ok).take_while(|line| !line.is_empty()),
            );
            let mut form = *b"grant_type=client_credentials";
            request.read_exact(&mut form).unwrap();
            let is_known =
                head.iter().any(|line| line.ends_with(&BASE64_STANDARD.encode("login:login-password")));
            let now = jiff::Timestamp::now().as_second();
            let parts =
                [json!({"alg": "none"}), json!({"sub": "login", "iat": now, "exp": now + TOKEN_SECONDS})];
            let token = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()) + ".").concat();
            let (status, body) = match is_known && &form == b"grant_type=client_credentials" {
                true => (200, json!({"access_token": token, "expires_in": TOKEN_SECONDS})),
                false => (401, json!({"error": "invalid_client"})),
            };
            write!(&stream, "HTTP/1.1 {status} Reply\r\nConnection: close\r\n\r\n{body}").ok();
        }
    });
    url
}

/// With the keys that Strimzi and cert-manager use.
fn add_secret(manifest: &mut Manifest) {
    let [certificate, key] = Pki::issue("login", "ca");
    Pki::run("openssl pkey -in login.key -aes256 -passout pass:key-password -out locked.key");
    Pki::run(
        "openssl pkcs12 -export -in login.crt -inkey login.key -certfile ca.crt -name login -passout pass:store-password -out user.p12",
    );
    Pki::run(
        "keytool -importkeystore -srckeystore user.p12 -srcstorepass store-password -srcalias login -destkeystore keystore.jks \
              -deststoretype JKS -deststorepass store-password -destkeypass key-password",
    );
    for (file, kind) in [("ca.p12", "PKCS12"), ("truststore.jks", "JKS")] {
        Pki::run(&format!(
            "keytool -importcert -noprompt -file ca.crt -keystore {file} -storetype {kind} -storepass store-password"
        ));
    }
    let files = ["ca.crt", "locked.key", "user.p12", "ca.p12", "keystore.jks", "truststore.jks"]
        .map(|name| (name, Pki::read(name)));
    let jaas = r#"org.apache.kafka.common.security.scram.ScramLoginModule required username="login" password="login-password";"#;
    let mut values = Vec::from_iter(files.iter().map(|(name, bytes)| (*name, bytes.as_slice())));
    values.extend([("tls.crt", &certificate[..]), ("tls.key", &key), ("sasl.jaas.config", jaas.as_bytes())]);
    values.extend(
        [
            ("password", "login-password"),
            ("user.password", "store-password"),
            ("key.password", "key-password"),
        ]
        .map(|(key, text)| (key, text.as_bytes())),
    );
    manifest.set_secret_files("login", &values);
}

#[test]
fn each_kind_of_login_runs_with_only_the_printed_acls() {
    let _turn = beside_others();
    let (mut manifest, broker, topics) = job("payments", "logins");
    add_secret(&mut manifest);
    broker.grant_to("login", &manifest, "logins");
    Vault::run(&["kv", "put", "secret/kafka", "username=login", "password=login-password"]);
    let mut vault =
        Vault::access(&mut manifest, "logins", r#"path "secret/data/kafka" { capabilities = ["read"] }"#);
    vault["path"] = json!("secret/data/kafka");
    let aws = json!({"secretId": "kafka/login", "endpoint": env("CULVERT_E2E_KMS")});
    let oauth =
        json!({"tokenEndpoint": token_endpoint(), "clientId": "login", "clientSecret": secret("password")});
    let with_sasl = |listener, sasl| kafka(listener, json!({"ca": secret("ca.crt")}), sasl);
    let with_certificate = |tls| kafka("KAFKA_MUTUAL", tls, Value::Null);
    let stores = |keys, trusted| {
        let password = secret("user.password");
        json!({"keyStore": secret(keys), "keyStorePassword": password, "trustStore": secret(trusted), "trustStorePassword": password})
    };
    let (mut locked, mut jks) = (mutual_tls(), stores("keystore.jks", "truststore.jks"));
    (locked["privateKey"], locked["keyPassword"], jks["keyPassword"]) =
        (secret("locked.key"), secret("key.password"), secret("key.password"));
    let kinds = [
        with_sasl(
            "KAFKA_OTHER",
            json!({"mechanism": "PLAIN", "username": "login", "password": secret("password")}),
        ),
        with_sasl("KAFKA", scram(256, "login")),
        with_sasl("KAFKA", scram(512, "login")),
        with_sasl("KAFKA", json!({"mechanism": "SCRAM-SHA-512", "jaasConfig": secret("sasl.jaas.config")})),
        with_sasl("KAFKA", json!({"mechanism": "SCRAM-SHA-512", "vault": vault})),
        with_sasl("KAFKA", json!({"mechanism": "SCRAM-SHA-512", "awsSecretsManager": aws})),
        with_certificate(mutual_tls()),
        with_certificate(locked),
        with_certificate(stores("user.p12", "ca.p12")),
        with_certificate(jks),
        with_sasl("KAFKA_OTHER", json!({"mechanism": "OAUTHBEARER", "oauth": oauth})),
    ];
    let (payments, mut sink, mut sent) =
        (Payments::generate(100 * (kinds.len() + 1)), Reader::new(&topics[1]), 0);
    let mut flows = || {
        payments.send(&broker, &topics[0], sent..sent + 100);
        sent += 100;
        sink.wait_for(sent);
    };
    for kind in kinds {
        manifest.spec_mut()["kafka"] = kind.clone();
        let report = manifest
            .culvert(&["check", "--id", "logins"])
            .unwrap_or_else(|report| panic!("{kind}: {report}"));
        assert!(report.contains("AES instructions"), "{report}");
        let worker = Process::start(&manifest, "logins", 0);
        flows();
        if kind["sasl"]["oauth"].is_object() {
            // By then the first token has expired.
            worker.wait_for_more("took new Kafka credentials", 1);
            flows();
            assert_eq!(worker.log().matches("rebalanced").count(), 1);
        }
        worker.stop();
    }
    assert_same(&sink.catch_up().texts(), &payments.masked);
    manifest.spec_mut()["kafka"]["sasl"]["oauth"]["clientSecret"] = secret("key.password");
    let report = manifest.culvert(&["check", "--id", "logins"]).unwrap_err();
    assert!(report.contains("CredentialsUnavailable") && report.contains("invalid_client"), "{report}");
}
