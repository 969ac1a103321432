# The tables that the cases read. Each has its records in input/, and a case's `options` go where `...` stands.
# A `closing` record is later than all others, and ends the windows that Flink ends with its input.
payments:
  partitions: 3
  closing: {ts: 1793000000000, booked: "2026-10-26 00:00:00"}
  sql: |
    CREATE TABLE payments (
      id BIGINT, ts BIGINT, account STRING, amount DECIMAL(10, 2), qty INT, rate DOUBLE, share FLOAT, ok BOOLEAN,
      note VARCHAR(5) COMMENT 'free text', booked TIMESTAMP(3), due DATE, extra STRING,
      card ROW<number STRING, issuer ROW<name STRING, since TIMESTAMP(3)>>,
      tags ARRAY<STRING>, items ARRAY<ROW<sku STRING, n INT, price DECIMAL(6, 2)>>, labels MAP<STRING, INT>,
      t AS TO_TIMESTAMP_LTZ(ts, 3),
      WATERMARK FOR t AS t - INTERVAL '5' SECOND
    ) WITH ('connector' = 'kafka', 'topic' = 'in', 'scan.startup.mode' = 'earliest-offset', 'format' = 'json' ...);
bookings:
  input: payments
  partitions: 3
  closing: {booked: "2026-10-26 00:00:00"}
  sql: |
    CREATE TEMPORARY TABLE IF NOT EXISTS bookings (
      account STRING, amount DECIMAL(10, 2), booked TIMESTAMP(3),
      written TIMESTAMP_LTZ(3) METADATA FROM 'timestamp', `partition` INT METADATA VIRTUAL, `offset` BIGINT METADATA VIRTUAL,
      origin STRING METADATA FROM 'topic' VIRTUAL, cents AS CAST(amount * 100 AS BIGINT),
      WATERMARK FOR booked AS booked - INTERVAL '5' SECOND
    ) WITH ('connector' = 'kafka', 'topic' = 'in', 'value.format' = 'json' ...);
stamped:
  input: payments
  partitions: 3
  closing: {}
  sql: |
    CREATE TABLE stamped (account STRING, t TIMESTAMP_LTZ(3) METADATA FROM 'timestamp', WATERMARK FOR t AS t)
    WITH ('connector' = 'kafka', 'topic' = 'in', 'scan.startup.mode' = 'earliest-offset', 'format' = 'json' ...);
clicks:
  closing: {at: "2026-10-26T00:00:00"}
  sql: |
    CREATE TABLE clicks (
      k_id INT, k_region STRING, id INT, who STRING, `at` TIMESTAMP(3), seen TIMESTAMP_LTZ(3), arrived AS PROCTIME(),
      WATERMARK FOR `at` AS `at` - INTERVAL '5' SECOND
    ) WITH (
      'connector' = 'kafka', 'topic' = 'in', 'scan.startup.mode' = 'earliest-offset', 'scan.watermark.emit.strategy' = 'on-event',
      'key.format' = 'json', 'key.fields' = 'k_id;k_region', 'key.fields-prefix' = 'k_', 'value.fields-include' = 'EXCEPT_KEY',
      'format' = 'json', 'json.timestamp-format.standard' = 'ISO-8601' ...);
# Up to 70 s out of order. No two times are within 2 ms of each other in their seconds, where Flink ends a window sooner.
stragglers:
  closing: {ts: 1793000000000}
  sql: |
    CREATE TABLE stragglers (id INT, who STRING, ts BIGINT, t AS TO_TIMESTAMP_LTZ(ts, 3), WATERMARK FOR t AS t)
    WITH ('connector' = 'kafka', 'topic' = 'in', 'scan.startup.mode' = 'earliest-offset', 'scan.watermark.emit.strategy' = 'on-event',
      'format' = 'json' ...);
users:
  sql: |
    CREATE TABLE users (id INT PRIMARY KEY NOT ENFORCED, name STRING, email STRING)
    WITH ('connector' = 'upsert-kafka', 'topic' = 'in', 'key.format' = 'json', 'value.format' = 'json' ...);
lines:
  sql: |
    CREATE TABLE lines (text STRING)
    WITH ('connector' = 'kafka', 'topic' = 'in', 'scan.startup.mode' = 'earliest-offset', 'format' = 'raw' ...);
rows:
  sql: |
    CREATE TABLE `rows` (name STRING, id INT, text STRING, amount DECIMAL(6, 2), ok BOOLEAN, `at` TIMESTAMP(3))
    WITH ('connector' = 'kafka', 'topic' = 'in', 'scan.startup.mode' = 'earliest-offset', 'format' = 'csv', 'csv.field-delimiter' = ';',
      'key.format' = 'raw', 'key.fields' = 'name', 'value.fields-include' = 'EXCEPT_KEY' ...);
mixed:
  sql: |
    CREATE TABLE mixed (id INT, card STRING)
    WITH ('connector' = 'kafka', 'topic' = 'in', 'scan.startup.mode' = 'earliest-offset', 'format' = 'json' ...);
orders:
  avro:
    type: record
    name: Order
    fields:
      - {name: id, type: long}
      - {name: total, type: {type: bytes, logicalType: decimal, precision: 8, scale: 2}}
      - {name: placed, type: {type: long, logicalType: timestamp-millis}}
      - {name: due, type: {type: int, logicalType: date}}
      - {name: buyer, type: ["null", {type: record, name: Buyer, fields: [{name: name, type: ["null", string]}, {name: phone, type: string}]}]}
      - {name: codes, type: {type: array, items: int}}
  sql: |
    CREATE TABLE orders (id BIGINT, total DECIMAL(8, 2), placed TIMESTAMP(3), due DATE, buyer ROW<name STRING>, codes ARRAY<INT>)
    WITH ('connector' = 'kafka', 'topic' = 'in', 'scan.startup.mode' = 'earliest-offset',
      'format' = 'avro-confluent', 'avro-confluent.url' = 'REGISTRY' ...);
