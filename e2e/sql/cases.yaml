# Queries that must give the rows in expected/, which `./dev flink` gets from Flink.
#
# `sql` follows the table that the case `reads`. A table that ends in `APPEND` or `UPSERT` gets the options of a JSON
# sink. Flink does not get `ownOptions`, and runs `inFlink` in place of the INSERT where Culvert's options do a part of it.
nested-rows:
  reads: payments
  sql: |
    CREATE TABLE o (id BIGINT NOT NULL, card ROW<n STRING, i ROW<name STRING, since TIMESTAMP(3)>>, issuer STRING,
      items ARRAY<ROW<sku STRING, n BIGINT, price DECIMAL(8, 3)>>, labels MAP<STRING, INT>, sku STRING, team INT, tag STRING, n INT, m INT) APPEND;
    INSERT INTO o SELECT p.id, card, p.card.issuer.name, items, labels, items[2].sku, labels['team'], p.tags[1], CARDINALITY(tags), CARDINALITY(labels)
    FROM payments AS p;
constructors:
  reads: payments
  sql: |
    CREATE TABLE o (id BIGINT, pair ROW<who STRING, paid DECIMAL(10, 2), due DATE>, numbers ARRAY<DECIMAL(12, 2)>, words ARRAY<STRING>, later STRING) APPEND;
    INSERT INTO o (words, id, pair, numbers) SELECT SPLIT(note, ' '), id, ROW(account, amount, due), ARRAY[amount, qty] FROM payments WHERE note <> '';
nulls-in-where:
  reads: payments
  sql: |
    CREATE TABLE o (id BIGINT, account STRING) APPEND;
    INSERT INTO o SELECT id, account FROM payments
    WHERE (NOT ok OR qty BETWEEN 2 AND 3) AND account NOT IN ('c', 'd') OR account IS NULL AND amount > 5 AND card IS NOT NULL;
nulls-in-logic:
  reads: payments
  sql: |
    CREATE TABLE o (id BIGINT, a BOOLEAN, b BOOLEAN, c BOOLEAN, d BOOLEAN, e BOOLEAN, f BOOLEAN, g STRING, h DECIMAL(12, 2), i INT, j STRING, k STRING, l DECIMAL(12, 2)) APPEND;
    INSERT INTO o SELECT id, ok AND qty > 1, ok OR qty > 1, ok IS NOT TRUE, qty IS DISTINCT FROM 2, qty NOT BETWEEN 1 AND 3, qty IN (1, 7),
      CASE WHEN qty > 2 THEN 'many' WHEN qty > 0 THEN 'few' END, COALESCE(amount, qty, 0), NULLIF(qty, 7),
      CASE account WHEN 'a' THEN 'first' ELSE IFNULL(account, 'none') END, IF(ok, 'yes', 'no!'), GREATEST(qty, 2.5)
    FROM payments;
decimals:
  reads: payments
  sql: |
    CREATE TABLE o (id BIGINT, a STRING, b STRING, c STRING, d STRING, e STRING, f STRING, g STRING, h STRING, i STRING, j DECIMAL(8, 1), k STRING, l STRING) APPEND;
    INSERT INTO o SELECT id, CAST(amount + 0.005 AS STRING), CAST(amount * qty AS STRING), CAST(amount / qty AS STRING),
      CAST(amount / 3.0 * amount / 7.77 AS STRING), CAST(ROUND(amount, 1) AS STRING), CAST(FLOOR(amount) AS STRING), CAST(CEIL(amount) AS STRING),
      CAST(TRUNCATE(amount, 1) AS STRING), CAST(-ABS(amount) AS STRING), amount, CAST(CAST(amount AS DECIMAL(38, 18)) * CAST(qty AS DECIMAL(38, 18)) AS STRING),
      CAST(id / 7.0 AS STRING)
    FROM payments;
whole-numbers:
  reads: payments
  sql: |
    CREATE TABLE o (id BIGINT, a BIGINT, b BIGINT, c INT, d INT, e INT, f INT, g BIGINT, h BOOLEAN, i INT) APPEND;
    INSERT INTO o SELECT id, id / qty, id % qty, qty / 2, MOD(qty, 3), SIGN(qty), CAST(amount AS INT), ROUND(id, -1), CAST(qty - 1 AS BOOLEAN), CAST(ok AS INT)
    FROM payments;
doubles:
  reads: payments
  sql: |
    CREATE TABLE o (id BIGINT, a DOUBLE, b DOUBLE, c FLOAT, d DOUBLE, e STRING, f DOUBLE, g DOUBLE, h DECIMAL(12, 2), i BOOLEAN, j DOUBLE, k DOUBLE) APPEND;
    INSERT INTO o SELECT id, rate / 3 + 1e-1 + 2e-1, amount * rate, share * share, CAST(share AS DOUBLE), CAST(rate AS STRING), SQRT(id), POWER(qty, 2),
      CAST(rate AS DECIMAL(12, 2)), rate > amount, ROUND(rate / 7, 2), FLOOR(rate)
    FROM payments;
strings:
  reads: payments
  sql: |
    CREATE TABLE o (id BIGINT, a STRING, b STRING, c INT, d STRING, e STRING, f STRING, g STRING, h STRING, i STRING, j STRING, k STRING, l INT, m STRING,
      n STRING, p STRING, q STRING, r BOOLEAN, s STRING, u INT, v STRING) APPEND;
    INSERT INTO o SELECT id, UPPER(note), LOWER(note), CHAR_LENGTH(note), TRIM(note), SUBSTRING(note FROM 2 FOR 4), SUBSTR(note, -3), note || '/' || account,
      CONCAT_WS('-', account, note, 'it''s'), LPAD(account, 4, 'xy'), RPAD(account, 3, '*'), REPLACE(note, 'a', 'AA'), POSITION('a' IN note),
      LEFT(note, 3), RIGHT(note, 2), SPLIT_INDEX(note, '-', 1), REVERSE(account), STARTSWITH(note, 'a'), SHA256(account), INSTR(note, 'f'), LTRIM(note)
    FROM payments WHERE id < 20;
patterns:
  reads: payments
  sql: |
    CREATE TABLE o (id BIGINT, a BOOLEAN, b BOOLEAN, c BOOLEAN, d STRING, e STRING, f STRING, g STRING, h STRING, i STRING, j STRING) APPEND;
    INSERT INTO o SELECT id, note LIKE '%a_%', note NOT LIKE 'a!_b!%%' ESCAPE '!', REGEXP(note, '^\d+$'), REGEXP_EXTRACT(note, '([A-Z]+)-(\d+)', 2),
      REGEXP_EXTRACT(note, '([A-Z]+)-(\d+)'), REGEXP_REPLACE(note, '\d', '#'), REGEXP_REPLACE(note, '(a)', '<$1>'),
      JSON_VALUE(extra, '$.a.b[1]'), JSON_VALUE(extra, '$.a'), JSON_VALUE(extra, '$.c')
    FROM payments WHERE id < 20;
casts:
  reads: payments
  sql: |
    CREATE TABLE o (id BIGINT, a INT, b STRING, c STRING, d STRING, e DATE, f TIMESTAMP(3), g STRING, h STRING, i BOOLEAN, j STRING, k TIMESTAMP(0), l STRING) APPEND;
    INSERT INTO o SELECT id, TRY_CAST(note AS INT), CAST(ok AS STRING), CAST(booked AS STRING), CAST(due AS STRING), CAST(booked AS DATE), CAST(due AS TIMESTAMP(3)),
      CAST(note AS VARCHAR(4)), CAST(account AS CHAR(3)), note < '9', CAST(CAST(booked AS TIMESTAMP(0)) AS STRING), booked, LEAST(note, '9')
    FROM payments WHERE id < 20;
times:
  reads: payments
  sql: |
    CREATE TABLE o (id BIGINT, a TIMESTAMP(3), b DATE, c INT, d BIGINT, e BIGINT, f BIGINT, g TIMESTAMP(3), h STRING, i TIMESTAMP(3), j DATE, k BOOLEAN, l TIMESTAMP(3),
      m STRING, n BOOLEAN, p BIGINT, q INT) APPEND;
    INSERT INTO o SELECT id, booked - INTERVAL '90' MINUTE, due + INTERVAL '1' MONTH, TIMESTAMPDIFF(HOUR, CAST(due AS TIMESTAMP(3)), booked), EXTRACT(DOY FROM booked),
      DAYOFWEEK(due), WEEK(booked), FLOOR(booked TO HOUR), DATE_FORMAT(booked, 'dd.MM.yyyy HH:mm'), TO_TIMESTAMP('2026/01/02 03:04', 'yyyy/MM/dd HH:mm'),
      TO_DATE('2026-02-03'), booked > TIMESTAMP '2026-03-29 00:59:45', TIMESTAMPADD(DAY, qty, booked), CONVERT_TZ(DATE_FORMAT(booked, 'yyyy-MM-dd HH:mm:ss'), 'UTC', 'Asia/Kolkata'),
      due >= '2025-01-01', QUARTER(due), TIMESTAMPDIFF(MONTH, CAST(due AS TIMESTAMP(3)), booked)
    FROM payments;
parsing:
  reads: payments
  sql: |
    CREATE TABLE o (id BIGINT, a STRING, b DATE, c TIMESTAMP(3), d BIGINT, e TIMESTAMP(3), f STRING, g TIMESTAMP(3), h INT, i INT, j INT, k TIMESTAMP(3)) APPEND;
    INSERT INTO default_catalog.default_database.o SELECT id, CONVERT_TZ(CAST(booked AS STRING), 'UTC', 'GMT+08:00'), TO_DATE(CAST(booked AS STRING), 'yyyy-MM-dd'),
      TO_TIMESTAMP(CAST(booked AS STRING), 'yyyy-MM-dd HH:mm:ss'), UNIX_TIMESTAMP(CAST(booked AS STRING), 'yyyy-MM-dd'),
      TO_TIMESTAMP('2024-01-02T03:04:05.123+02:00', 'yyyy-MM-dd''T''HH:mm:ss.SSSXXX'), DATE_FORMAT(booked, 'EEE dd MMM yyyy hh:mm a'),
      TO_TIMESTAMP('31/Jan/2026:10:00:00 +0100', 'dd/MMM/yyyy:HH:mm:ss Z'), TIMESTAMPDIFF(MONTH, due, DATE '2026-02-28'),
      TIMESTAMPDIFF(YEAR, due, DATE '2025-02-28'), TIMESTAMPDIFF(MONTH, DATE '2026-04-30', due), TO_TIMESTAMP(note)
    FROM payments WHERE id < 10;
more-strings:
  reads: payments
  sql: |
    CREATE TABLE o (id BIGINT, a STRING, b STRING, c STRING, d STRING, e STRING, f STRING, g BOOLEAN, h BOOLEAN, i STRING, j STRING, k BOOLEAN) APPEND;
    INSERT INTO o SELECT id, MD5(note), SHA1(note), SHA512(account), TO_BASE64(note), INITCAP(note), REPEAT(account, 3), ARRAY_CONTAINS(tags, 'y'), qty > '2',
      CAST(note AS CHAR), JSON_VALUE(extra, 'lax $.a.b[0]'), ARRAY_CONTAINS(tags, account)
    FROM payments WHERE id < 20;
times-in-berlin:
  reads: payments
  sql: |
    SET 'table.local-time-zone' = 'Europe/Berlin';
    CREATE TABLE o (id BIGINT, a TIMESTAMP_LTZ(3), b TIMESTAMP(3), c STRING, d STRING, e BIGINT, f DATE, g TIMESTAMP_LTZ(3), h STRING, i BIGINT, j TIMESTAMP_LTZ(3),
      k TIMESTAMP(3), l TIMESTAMP_LTZ(3)) APPEND;
    INSERT INTO o SELECT id, t, CAST(t AS TIMESTAMP(3)), CAST(t AS STRING), DATE_FORMAT(t, 'yyyy-MM-dd HH'), HOUR(t), CAST(t AS DATE), FLOOR((t + INTERVAL '9' DAY) TO DAY),
      FROM_UNIXTIME(ts / 1000), UNIX_TIMESTAMP('2026-07-01 12:00:00'), CAST(booked AS TIMESTAMP_LTZ(3)), t, TO_TIMESTAMP_LTZ(ts / 1000, 0) + INTERVAL '1' DAY
    FROM payments;
metadata:
  reads: bookings
  options: "'scan.startup.mode' = 'earliest-offset'"
  hasTimestamps: true
  sql: |
    CREATE TABLE o (origin STRING, p INT, n BIGINT, written TIMESTAMP_LTZ(3), cents BIGINT, stamp TIMESTAMP_LTZ(3) METADATA FROM 'timestamp') APPEND;
    INSERT INTO o SELECT origin, `partition`, `offset`, written, cents, written + INTERVAL '1' HOUR FROM bookings;
from-a-group:
  reads: bookings
  options: "'properties.group.id' = 'earlier'"
  sql: |
    CREATE TABLE o (p INT, n BIGINT) APPEND;
    INSERT INTO o SELECT `partition`, `offset` FROM bookings;
from-a-time:
  reads: bookings
  options: "'scan.startup.mode' = 'timestamp', 'scan.startup.timestamp-millis' = '1790000030000'"
  sql: |
    CREATE TABLE o (p INT, n BIGINT) APPEND;
    INSERT INTO o SELECT `partition`, `offset` FROM bookings;
keys-and-iso-times:
  reads: clicks
  sql: |
    CREATE TABLE o (region STRING, n INT, `at` TIMESTAMP(3), seen TIMESTAMP_LTZ(3), has_clock BOOLEAN) WITH ('connector' = 'kafka', 'topic' = 'out',
      'key.format' = 'json', 'key.fields' = 'n;at', 'value.format' = 'json', 'value.json.timestamp-format.standard' = 'ISO-8601');
    INSERT INTO o SELECT k_region, k_id, `at`, seen, arrived > seen FROM clicks;
views:
  reads: payments
  sql: |
    CREATE VIEW priced (id, who, total) AS SELECT id, UPPER(account), amount * qty FROM payments WHERE amount IS NOT NULL;
    CREATE TABLE o (id BIGINT, who STRING, total DECIMAL(20, 2), size STRING) APPEND;
    INSERT INTO o WITH sized AS (SELECT priced.*, CASE WHEN total > 20 THEN 'large' ELSE 'small' END size FROM priced)
    SELECT * FROM (SELECT * FROM sized s WHERE s.who <> 'B') WHERE size = 'large' OR total < 0;
unnest:
  reads: payments
  sql: |
    CREATE TABLE o (id BIGINT, tag STRING, sku STRING, cost DECIMAL(12, 2)) APPEND;
    INSERT INTO o SELECT id, tag, i.sku, i.n * i.price FROM payments CROSS JOIN UNNEST(tags) AS g (tag), UNNEST(items) AS i (sku, n, price) WHERE i.n < 3;
unnest-a-map:
  reads: payments
  sql: |
    CREATE TABLE o (id BIGINT, k STRING, v INT) APPEND;
    INSERT INTO o SELECT id, k, v FROM payments LEFT JOIN UNNEST(labels) AS l (k, v) ON TRUE;
tumble:
  reads: payments
  ownOptions: "'culvert.late-topic' = 'late'"
  sql: |
    CREATE TABLE o (s TIMESTAMP(3), e TIMESTAMP(3), account STRING, n BIGINT, paid BIGINT, total DECIMAL(38, 2), mean STRING, qty INT, least DECIMAL(10, 2),
      note STRING, kinds BIGINT, good BIGINT, rate DOUBLE, latest TIMESTAMP(3)) APPEND;
    INSERT INTO o SELECT window_start, window_end, account, COUNT(*), COUNT(amount), SUM(amount), CAST(AVG(amount) AS STRING), AVG(qty), MIN(amount),
      MAX(note), COUNT(DISTINCT qty), COUNT(*) FILTER (WHERE ok), AVG(rate), MAX(booked)
    FROM TABLE(TUMBLE(TABLE payments, DESCRIPTOR(t), INTERVAL '1' MINUTE)) GROUP BY window_start, window_end, account;
tumble-having:
  reads: payments
  options: "'scan.watermark.idle-timeout' = '10 min'"
  ownOptions: "'culvert.late' = 'drop'"
  sql: |
    CREATE TABLE o (e TIMESTAMP(3), t TIMESTAMP_LTZ(3), who STRING, share DECIMAL(20, 4)) APPEND;
    INSERT INTO o SELECT window_end, window_time, CONCAT(COALESCE(account, '?'), '!'), SUM(amount) / COUNT(*)
    FROM TABLE(TUMBLE(DATA => TABLE payments, TIMECOL => DESCRIPTOR(t), SIZE => INTERVAL '10' MINUTES))
    WHERE qty <> 7 GROUP BY COALESCE(account, '?'), window_start, window_end, window_time HAVING COUNT(*) > 1 AND MAX(amount) > 5;
days-in-berlin:
  reads: payments
  ownOptions: "'culvert.late' = 'drop'"
  sql: |
    SET 'table.local-time-zone' = 'Europe/Berlin';
    CREATE TABLE o (s TIMESTAMP(3), e TIMESTAMP(3), t TIMESTAMP_LTZ(3), n BIGINT) APPEND;
    INSERT INTO o SELECT window_start, window_end, window_time, COUNT(*)
    FROM TABLE(TUMBLE(TABLE payments, DESCRIPTOR(t), INTERVAL '1' DAY)) GROUP BY window_start, window_end, window_time;
minutes-in-berlin:
  reads: payments
  ownOptions: "'culvert.late' = 'drop'"
  sql: |
    SET 'table.local-time-zone' = 'Europe/Berlin';
    CREATE TABLE o (s TIMESTAMP(3), e TIMESTAMP(3), n BIGINT) APPEND;
    INSERT INTO o SELECT window_start, window_end, COUNT(*) FROM TABLE(TUMBLE(TABLE payments, DESCRIPTOR(t), INTERVAL '1' MINUTE)) GROUP BY window_start, window_end;
hop:
  reads: payments
  ownOptions: "'culvert.late' = 'drop'"
  sql: |
    CREATE TABLE o (s TIMESTAMP(3), e TIMESTAMP(3), ok BOOLEAN, total DECIMAL(38, 2), accounts BIGINT) APPEND;
    INSERT INTO o SELECT window_start, window_end, ok, SUM(amount), COUNT(DISTINCT account)
    FROM TABLE(HOP(TABLE payments, DESCRIPTOR(t), INTERVAL '30' SECOND, INTERVAL '90' SECOND)) GROUP BY window_start, window_end, ok;
hop-in-kolkata:
  reads: payments
  ownOptions: "'culvert.late' = 'drop'"
  sql: |
    SET 'table.local-time-zone' = 'Asia/Kolkata';
    CREATE TABLE o (s TIMESTAMP(3), e TIMESTAMP(3), n BIGINT) APPEND;
    INSERT INTO o SELECT window_start, window_end, COUNT(*)
    FROM TABLE(HOP(TABLE payments, DESCRIPTOR(t), INTERVAL '2' HOUR, INTERVAL '6' HOUR)) GROUP BY window_start, window_end;
cumulate:
  reads: bookings
  options: "'scan.startup.mode' = 'earliest-offset'"
  ownOptions: "'culvert.late' = 'drop'"
  sql: |
    SET 'table.local-time-zone' = 'America/New_York';
    CREATE TABLE o (s TIMESTAMP(3), e TIMESTAMP(3), account STRING, cents BIGINT, amounts BIGINT) APPEND;
    INSERT INTO o SELECT window_start, window_end, account, SUM(cents), COUNT(DISTINCT amount)
    FROM TABLE(CUMULATE(TABLE bookings, DESCRIPTOR(booked), INTERVAL '30' SECOND, INTERVAL '2' MINUTE)) GROUP BY window_start, window_end, account;
cumulate-in-shanghai:
  reads: payments
  ownOptions: "'culvert.late' = 'drop'"
  sql: |
    SET 'table.local-time-zone' = 'GMT+08:00';
    CREATE TABLE o (s TIMESTAMP(3), e TIMESTAMP(3), total DECIMAL(38, 2)) APPEND;
    INSERT INTO o SELECT window_start, window_end, SUM(amount)
    FROM TABLE(CUMULATE(TABLE payments, DESCRIPTOR(t), INTERVAL '3' HOUR, INTERVAL '1' DAY)) GROUP BY window_start, window_end;
session:
  reads: payments
  ownOptions: "'culvert.late' = 'drop'"
  sql: |
    CREATE TABLE o (s TIMESTAMP(3), e TIMESTAMP(3), account STRING, n BIGINT, total DECIMAL(38, 2)) APPEND;
    INSERT INTO o SELECT window_start, window_end, account, COUNT(*), SUM(amount)
    FROM TABLE(SESSION(TABLE payments PARTITION BY account, DESCRIPTOR(t), INTERVAL '10' SECOND)) GROUP BY account, window_start, window_end;
session-where:
  reads: payments
  ownOptions: "'culvert.late' = 'drop'"
  sql: |
    CREATE TABLE o (s TIMESTAMP(3), e TIMESTAMP(3), n BIGINT) APPEND;
    INSERT INTO o SELECT window_start, window_end, COUNT(*)
    FROM TABLE(SESSION(TABLE payments, DESCRIPTOR(t), INTERVAL '12' SECOND)) WHERE qty > 1 GROUP BY window_start, window_end;
windows-of-windows:
  reads: payments
  ownOptions: "'culvert.late' = 'drop'"
  sql: |
    CREATE VIEW short AS SELECT window_time AS t, tag, SUM(qty) AS qty
    FROM TABLE(TUMBLE((SELECT t, qty, tag FROM payments CROSS JOIN UNNEST(tags) AS g (tag)), DESCRIPTOR(t), INTERVAL '20' SECOND))
    GROUP BY window_start, window_end, window_time, tag;
    CREATE TABLE o (s TIMESTAMP(3), tag STRING, peak INT, n BIGINT) APPEND;
    INSERT INTO o SELECT window_start, tag, MAX(qty), COUNT(*) FROM TABLE(TUMBLE(TABLE short, DESCRIPTOR(t), INTERVAL '1' HOUR)) GROUP BY window_start, window_end, tag;
windows-by-kafka-time:
  reads: stamped
  ownOptions: "'culvert.late' = 'drop'"
  sql: |
    CREATE TABLE o (s TIMESTAMP(3), n BIGINT, PRIMARY KEY (s) NOT ENFORCED) UPSERT;
    INSERT INTO o SELECT window_start, COUNT(account) FROM TABLE(TUMBLE(TABLE stamped, DESCRIPTOR(t), INTERVAL '10' SECOND)) GROUP BY window_start, window_end;
late-records:
  reads: clicks
  ownOptions: "'culvert.late-topic' = 'late'"
  late: 2
  sql: |
    CREATE TABLE o (s TIMESTAMP(3), n BIGINT) APPEND;
    INSERT INTO o SELECT window_start, COUNT(*) FROM TABLE(TUMBLE(TABLE clicks, DESCRIPTOR(`at`), INTERVAL '10' SECOND)) GROUP BY window_start, window_end;
late-in-tumble:
  reads: stragglers
  ownOptions: "'culvert.late-topic' = 'late'"
  late: 95
  sql: |
    CREATE TABLE o (s TIMESTAMP(3), e TIMESTAMP(3), who STRING, n BIGINT, ids INT, kinds BIGINT) APPEND;
    INSERT INTO o SELECT window_start, window_end, who, COUNT(*), SUM(id), COUNT(DISTINCT MOD(id, 5))
    FROM TABLE(TUMBLE(TABLE stragglers, DESCRIPTOR(t), INTERVAL '20' SECOND)) GROUP BY who, window_start, window_end;
late-in-hop:
  reads: stragglers
  ownOptions: "'culvert.late-topic' = 'late'"
  late: 37
  sql: |
    CREATE TABLE o (s TIMESTAMP(3), e TIMESTAMP(3), who STRING, n BIGINT, ids INT, kinds BIGINT) APPEND;
    INSERT INTO o SELECT window_start, window_end, who, COUNT(*), SUM(id), COUNT(DISTINCT MOD(id, 5))
    FROM TABLE(HOP(TABLE stragglers, DESCRIPTOR(t), INTERVAL '10' SECOND, INTERVAL '40' SECOND)) GROUP BY who, window_start, window_end;
late-in-cumulate:
  reads: stragglers
  ownOptions: "'culvert.late-topic' = 'late'"
  late: 61
  sql: |
    CREATE TABLE o (s TIMESTAMP(3), e TIMESTAMP(3), who STRING, n BIGINT, ids INT, kinds BIGINT) APPEND;
    INSERT INTO o SELECT window_start, window_end, who, COUNT(*), SUM(id), COUNT(DISTINCT MOD(id, 5))
    FROM TABLE(CUMULATE(TABLE stragglers, DESCRIPTOR(t), INTERVAL '10' SECOND, INTERVAL '1' MINUTE)) GROUP BY who, window_start, window_end;
late-in-session:
  reads: stragglers
  ownOptions: "'culvert.late-topic' = 'late'"
  late: 87
  sql: |
    CREATE TABLE o (s TIMESTAMP(3), e TIMESTAMP(3), who STRING, n BIGINT, ids INT, kinds BIGINT) APPEND;
    INSERT INTO o SELECT window_start, window_end, who, COUNT(*), SUM(id), COUNT(DISTINCT MOD(id, 5))
    FROM TABLE(SESSION(TABLE stragglers PARTITION BY who, DESCRIPTOR(t), INTERVAL '6' SECOND)) GROUP BY who, window_start, window_end;
current-watermark:
  reads: clicks
  sql: |
    CREATE TABLE o (n INT, mark TIMESTAMP(3)) APPEND;
    INSERT INTO o SELECT k_id, CURRENT_WATERMARK(`at`) FROM clicks WHERE CURRENT_WATERMARK(`at`) IS NULL OR `at` > CURRENT_WATERMARK(`at`);
first-to-arrive:
  reads: clicks
  sql: |
    CREATE TABLE o (id INT, who STRING, rn BIGINT) APPEND;
    INSERT INTO o SELECT id, who, rn FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY id ORDER BY arrived ASC) AS rn FROM clicks) WHERE rn = 1 AND who <> 'w';
first-in-time:
  reads: payments
  sql: |
    CREATE TABLE o (id BIGINT, account STRING, qty INT) APPEND;
    INSERT INTO o SELECT id, account, qty FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY account, qty ORDER BY t) AS rn FROM payments WHERE MOD(id, 4) IN (1, 2)) WHERE rn <= 1;
first-rows-in-windows:
  reads: payments
  ownOptions: "'culvert.late' = 'drop'"
  sql: |
    CREATE VIEW once AS SELECT id, t FROM (SELECT id, t, ROW_NUMBER() OVER (PARTITION BY id / 4, MOD(id, 4) IN (1, 2) ORDER BY t) AS rn FROM payments) WHERE rn = 1;
    CREATE TABLE o (s TIMESTAMP(3), n BIGINT, ids BIGINT) APPEND;
    INSERT INTO o SELECT window_start, COUNT(*), SUM(id) FROM TABLE(TUMBLE(TABLE once, DESCRIPTOR(t), INTERVAL '1' MINUTE)) GROUP BY window_start, window_end;
running-totals:
  reads: payments
  sql: |
    CREATE TABLE o (account STRING, `day` DATE, n BIGINT, total DECIMAL(38, 2), PRIMARY KEY (account, `day`) NOT ENFORCED)
    WITH ('connector' = 'upsert-kafka', 'topic' = 'out', 'key.format' = 'json', 'value.format' = 'json', 'value.fields-include' = 'EXCEPT_KEY');
    INSERT INTO o SELECT account, CAST(t AS DATE), COUNT(*), SUM(amount) FROM payments WHERE account IS NOT NULL GROUP BY account, CAST(t AS DATE);
running-having:
  reads: payments
  sql: |
    CREATE TABLE o (qty INT, n BIGINT, PRIMARY KEY (qty) NOT ENFORCED) UPSERT;
    INSERT INTO o SELECT qty, COUNT(*) FROM payments WHERE qty IS NOT NULL GROUP BY qty HAVING COUNT(*) BETWEEN 5 AND 8;
keys-that-are-cast:
  reads: payments
  sql: |
    CREATE TABLE o (qty STRING, a BIGINT, b BIGINT, PRIMARY KEY (qty) NOT ENFORCED) UPSERT;
    INSERT INTO o SELECT CAST(qty AS STRING), COUNT(1) FILTER (WHERE note = ''''), COUNT(1) FILTER (WHERE note <> '''''') FROM payments WHERE qty > 0 GROUP BY (qty);
distinct-in-two-types:
  reads: payments
  sql: |
    CREATE TABLE o (x INT, y BIGINT, qty BIGINT, PRIMARY KEY (x, y, qty) NOT ENFORCED) UPSERT;
    INSERT INTO o SELECT DISTINCT qty AS x, CAST(qty AS BIGINT) AS y, id / 20 AS qty FROM payments WHERE qty > 0;
one-total:
  reads: payments
  sql: |
    CREATE TABLE o (name STRING, n BIGINT, PRIMARY KEY (name) NOT ENFORCED) UPSERT;
    INSERT INTO o SELECT 'all', COUNT(DISTINCT account) FROM payments;
distinct:
  reads: payments
  sql: |
    CREATE TABLE o (amount DECIMAL(10, 2), PRIMARY KEY (amount) NOT ENFORCED) UPSERT;
    INSERT INTO o SELECT DISTINCT amount FROM payments WHERE amount > 0;
word-count:
  reads: lines
  sql: |
    CREATE TABLE o (word STRING PRIMARY KEY NOT ENFORCED, n BIGINT) WITH ('connector' = 'upsert-kafka', 'topic' = 'out', 'key.format' = 'raw', 'value.format' = 'csv');
    INSERT INTO o SELECT word, COUNT(*) FROM lines CROSS JOIN UNNEST(SPLIT(text, ' ')) AS w (word) GROUP BY word;
upserts:
  reads: users
  sql: |
    CREATE TABLE o (who INT, name STRING, CONSTRAINT pk PRIMARY KEY (who) NOT ENFORCED) UPSERT;
    INSERT INTO o SELECT id, UPPER(name) FROM users;
csv:
  reads: rows
  sql: |
    CREATE TABLE o (name STRING, id INT, text STRING, amount DECIMAL(6, 2), ok BOOLEAN, `at` TIMESTAMP(3), n INT) WITH ('connector' = 'kafka', 'topic' = 'out', 'format' = 'csv');
    INSERT INTO o SELECT *, CHAR_LENGTH(text) FROM `rows`;
avro:
  reads: orders
  sql: |
    CREATE TABLE o (id BIGINT NOT NULL, total DECIMAL(10, 2), placed TIMESTAMP(3), due DATE, buyer ROW<name STRING>, codes ARRAY<INT>, PRIMARY KEY (id) NOT ENFORCED)
    WITH ('connector' = 'upsert-kafka', 'topic' = 'out', 'key.format' = 'avro-confluent', 'key.avro-confluent.url' = 'REGISTRY',
      'value.format' = 'avro-confluent', 'value.avro-confluent.url' = 'REGISTRY');
    INSERT INTO o SELECT id, total * 2, placed + INTERVAL '1' HOUR, due, buyer, codes FROM orders;
masked:
  reads: mixed
  ownOptions: "'culvert.mask' = 'cards', 'culvert.record-key' = 'drop', 'culvert.dead-letter-topic' = 'invalid'"
  flinkOptions: "'json.ignore-parse-errors' = 'true'"
  invalid: 2
  sql: |
    CREATE TABLE o (id INT, card STRING, is_plain BOOLEAN) APPEND;
    INSERT INTO o SELECT id, card, card = '4111111111111111' FROM mixed;
  inFlink: |
    INSERT INTO o SELECT id, card, card = '4111111111111111' FROM (SELECT id, LEFT(card, 6) || '******' || RIGHT(card, 4) AS card FROM mixed WHERE id IS NOT NULL);
