# Flink SQL: masks card numbers, and totals each card's payments by the minute.
apiVersion: culvert.dev/v1alpha1
kind: MaskingRule
metadata:
  name: cards
spec:
  rules:
    - name: card
      fields: [$.card]
      action:
        partial: {keepFirst: 6, keepLast: 4}
---
apiVersion: culvert.dev/v1alpha1
kind: StreamJob
metadata:
  name: card-spend
spec:
  kafka:
    bootstrapServers: [kafka-bootstrap:9093]
    tls:
      ca: {name: kafka-ca, key: ca.crt}
    sasl:
      mechanism: SCRAM-SHA-512
      username: spend
      password: {name: spend-kafka, key: password}
  sql: |
    CREATE TABLE payments (
      ts BIGINT,
      amountCents BIGINT,
      card ROW<number STRING>,
      paid AS TO_TIMESTAMP_LTZ(ts, 3),
      WATERMARK FOR paid AS paid - INTERVAL '5' SECOND
    ) WITH (
      'connector' = 'kafka',
      'topic' = 'payments',
      'format' = 'json',
      'scan.watermark.idle-timeout' = '1 min',
      'culvert.mask' = 'cards',
      'culvert.late-topic' = 'card-spend.late'
    );

    CREATE TABLE spend (`minute` TIMESTAMP(3), card STRING, payments BIGINT, total DECIMAL(18, 2))
    WITH ('connector' = 'kafka', 'topic' = 'card-spend', 'format' = 'json');

    INSERT INTO spend
    SELECT window_start, card.number, COUNT(*), SUM(amountCents) / 100.0
    FROM TABLE(TUMBLE(TABLE payments, DESCRIPTOR(paid), INTERVAL '1' MINUTE))
    WHERE amountCents > 0
    GROUP BY window_start, window_end, card.number;
  state:
    storage:
      url: s3://stream-state/culvert
    encryption:
      awsKms: {keyId: alias/stream-state}
