# Masks the names that one table lists, and adds each payment's merchant from another.
apiVersion: culvert.dev/v1alpha1
kind: MaskingRule
metadata:
  name: watched-names
spec:
  rules:
    - name: names
      fields: [$.note]
      dictionary:
        database:
          url: postgresql://db:5432/shop
          username: culvert
          password: {name: shop-db, key: password}
          tls:
            ca: {name: shop-db, key: ca.crt}
        query: SELECT word FROM watched_names
        interval: 1m
---
apiVersion: culvert.dev/v1alpha1
kind: StreamJob
metadata:
  name: enrich
spec:
  kafka:
    bootstrapServers: [localhost:9092]
    tls: {disabled: true}
  source:
    topics: [payments.masked]
  steps:
    - lookup:
        database:
          url: postgresql://db:5432/shop
          username: culvert
          password: {name: shop-db, key: password}
          tls:
            ca: {name: shop-db, key: ca.crt}
        query: SELECT name, fee FROM merchants WHERE id = $1
        arguments: [merchant]
        as: shop
        cacheFor: 1m
    - mask:
        rules: [watched-names]
        recordKey: Keep
  sink:
    topic: payments.enriched
    deadLetterTopic: payments.unmatched
