# Masks Debezium's changes of the table `customers`, in Avro. An address gets the same token in the key, in `before` and in `after`,
# and a tombstone gets the same key as its row, so a compacted copy of the table stays right.
apiVersion: v1
kind: Secret
metadata:
  name: debezium-token-key
stringData:
  key: example-only-not-a-real-key-0123456789
---
apiVersion: culvert.dev/v1alpha1
kind: MaskingRule
metadata:
  name: customer-rows
spec:
  tokenKey: {name: debezium-token-key, key: key}
  rules:
    - name: email
      fields: [$.email, $.before.email, $.after.email]
      action:
        token: {domain: email}
    - name: phone
      fields: [$.before.phone, $.after.phone]
      action:
        partial: {keepLast: 4}
  tests:
    - name: an update
      format: Avro
      input: '{"before":{"phone":"202-555-0143"},"after":{"phone":null},"op":"u"}'
      output: '{"before":{"phone":"***-***-0143"},"after":{"phone":null},"op":"u"}'
---
apiVersion: culvert.dev/v1alpha1
kind: StreamJob
metadata:
  name: customers-cdc
spec:
  kafka:
    bootstrapServers: [localhost:9092]
    tls: {disabled: true}
  source:
    topics: [shop.public.customers]
    format: Avro
    schemaRegistry: {url: "http://localhost:8081"}
  steps:
    - mask:
        rules: [customer-rows]
        recordKey: Mask
        keyRules: [customer-rows]
  sink:
    topic: customers.masked
