# Lets only known fields of a customer record through, each masked in its own way.
apiVersion: v1
kind: Secret
metadata:
  name: example-token-key
stringData:
  key: example-only-not-a-real-key-0123456789
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: code-names
data:
  words: |
    Project Heron
    青鸟计划
---
apiVersion: culvert.dev/v1alpha1
kind: MaskingRule
metadata:
  name: customers
spec:
  tokenKey: {name: example-token-key, key: key}
  keepOnly: [$.tier, $.note]
  rules:
    - {name: email, fields: [$.email], action: {token: {domain: email}}}
    - {name: iban, fields: [$.iban], action: {encrypt: {domain: iban}}}
    - {name: born, fields: [$.born], action: {generalize: {date: Year}}}
    - {name: ip, fields: [$.ip], action: {generalize: {network: {}}}}
    - {name: contacts, fields: [$.note], detect: [Email, Phone]}
    - name: code-names
      fields: [$.note]
      dictionary:
        configMap: {name: code-names, key: words}
  tests:
    - name: an unknown field stays out
      input: '{"name":"Li Wei","tier":"gold","born":"1985-07-21","ip":"203.0.113.7"}'
      output: '{"tier":"gold","born":"1985","ip":"203.0.113.0/24"}'
    - name: a note
      input: '{"note":"call 202-555-0143 about project heron"}'
      output: '{"note":"call [REDACTED] about [REDACTED]"}'
---
apiVersion: culvert.dev/v1alpha1
kind: StreamJob
metadata:
  name: customers
spec:
  kafka:
    bootstrapServers: [localhost:9092]
    tls: {disabled: true}
  source:
    topics: [customers]
  steps:
    - mask:
        rules: [customers]
        recordKey: Token
        keepHeaders: [traceparent]
  sink:
    topic: customers.masked
    deadLetterTopic: customers.invalid
