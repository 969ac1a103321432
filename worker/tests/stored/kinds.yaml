# A job for each kind of state. The archives beside this file hold what a release has stored for them.
apiVersion: v1
kind: Secret
metadata:
  name: master
stringData:
  key: example-only-0123456789abcdef0123456789
---
apiVersion: culvert.dev/v1alpha1
kind: StreamJob
metadata:
  name: sessions
spec:
  kafka: {bootstrapServers: ["kafka-bootstrap:9092"]}
  source: {topics: [events], eventTime: {field: t, format: UnixMillis, idleAfter: 1s}}
  steps:
    - aggregate:
        name: totals
        groupBy: [k]
        compute: {count: count(*), kinds: count(DISTINCT tag), last: max(written), least: min(v), mean: avg(v), most: max(tag), sum: sum(v)}
        window: {session: {gap: 10s}}
        late: {topic: sessions.aside}
  sink: {topic: sessions}
  state: {shards: 2, storage: {url: "s3://stream-state"}, encryption: {secret: {name: master, key: key}}}
---
apiVersion: culvert.dev/v1alpha1
kind: StreamJob
metadata:
  name: hopping
spec:
  kafka: {bootstrapServers: ["kafka-bootstrap:9092"]}
  source: {topics: [events], eventTime: {field: t, format: UnixMillis, idleAfter: 1s}}
  steps:
    - aggregate:
        name: totals
        groupBy: [k]
        compute: {count: count(*), kinds: count(DISTINCT tag), last: max(written), least: min(v), mean: avg(v), most: max(tag), sum: sum(v)}
        window: {hopping: {size: 1m, slide: 20s}}
        late: {topic: hopping.aside}
  sink: {topic: hopping}
  state: {shards: 2, storage: {url: "s3://stream-state"}, encryption: {secret: {name: master, key: key}}}
---
apiVersion: culvert.dev/v1alpha1
kind: StreamJob
metadata:
  name: cumulating
spec:
  kafka: {bootstrapServers: ["kafka-bootstrap:9092"]}
  source: {topics: [events], eventTime: {field: t, format: UnixMillis, idleAfter: 1s}}
  steps:
    - aggregate:
        name: totals
        groupBy: [k]
        compute: {count: count(*), kinds: count(DISTINCT tag), last: max(written), least: min(v), mean: avg(v), most: max(tag), sum: sum(v)}
        window: {cumulating: {size: 2m, step: 20s}}
        late: {topic: cumulating.aside}
  sink: {topic: cumulating}
  state: {shards: 2, storage: {url: "s3://stream-state"}, encryption: {secret: {name: master, key: key}}}
---
apiVersion: culvert.dev/v1alpha1
kind: StreamJob
metadata:
  name: running
spec:
  kafka: {bootstrapServers: ["kafka-bootstrap:9092"]}
  source: {topics: [events]}
  steps:
    - aggregate:
        name: totals
        groupBy: [k]
        compute: {count: count(*), kinds: count(DISTINCT tag), last: max(written), least: min(v), mean: avg(v), most: max(tag), sum: sum(v)}
  sink: {topic: running}
  state: {shards: 2, storage: {url: "s3://stream-state"}, encryption: {secret: {name: master, key: key}}}
---
apiVersion: culvert.dev/v1alpha1
kind: StreamJob
metadata:
  name: first
spec:
  kafka: {bootstrapServers: ["kafka-bootstrap:9092"]}
  source: {topics: [events], eventTime: {field: t, format: UnixMillis, idleAfter: 1s}}
  steps:
    - deduplicate: {name: once, by: [id], within: 20s}
  sink: {topic: first}
  state: {shards: 2, storage: {url: "s3://stream-state"}, encryption: {secret: {name: master, key: key}}}
---
apiVersion: culvert.dev/v1alpha1
kind: StreamJob
metadata:
  name: earliest
spec:
  kafka: {bootstrapServers: ["kafka-bootstrap:9092"]}
  source: {topics: [events], eventTime: {field: t, format: UnixMillis, idleAfter: 1s}}
  steps:
    - deduplicate: {name: once, by: [id], within: 20s, keep: Earliest}
  sink: {topic: earliest}
  state: {shards: 2, storage: {url: "s3://stream-state"}, encryption: {secret: {name: master, key: key}}}
---
apiVersion: culvert.dev/v1alpha1
kind: StreamJob
metadata:
  name: mid-window
spec:
  kafka: {bootstrapServers: ["kafka-bootstrap:9092"]}
  source: {topics: [events], eventTime: {field: t, format: UnixMillis, idleAfter: 1s}}
  steps:
    - aggregate:
        name: totals
        groupBy: [k]
        compute: {count: count(*), share: 1 / min(divisor)}
        window: {tumbling: {size: 20s}}
        late: {topic: mid-window.aside}
  sink: {topic: mid-window, deadLetterTopic: mid-window.dead}
  state: {shards: 2, storage: {url: "s3://stream-state"}, encryption: {secret: {name: master, key: key}}}
---
apiVersion: culvert.dev/v1alpha1
kind: StreamJob
metadata:
  name: sql-tumble
spec:
  kafka: {bootstrapServers: ["kafka-bootstrap:9092"]}
  sql: |
    CREATE TABLE events (id INT, t BIGINT, k STRING, v DECIMAL(10, 2), tag STRING, ratio DOUBLE, arrived AS PROCTIME(),
      ts AS TO_TIMESTAMP_LTZ(t, 3), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND)
    WITH ('connector' = 'kafka', 'topic' = 'events', 'format' = 'json', 'culvert.late' = 'drop');
    CREATE TABLE o (s TIMESTAMP(3), e TIMESTAMP(3), k STRING, n BIGINT, total DECIMAL(38, 2), mean DECIMAL(38, 6), least DOUBLE, most STRING, kinds BIGINT, high BIGINT)
    WITH ('connector' = 'kafka', 'format' = 'json', 'topic' = 'sql-tumble');
    INSERT INTO o SELECT window_start, window_end, k, COUNT(*), SUM(v), AVG(v), MIN(ratio), MAX(tag), COUNT(DISTINCT tag), COUNT(*) FILTER (WHERE v > 5)
    FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '1' MINUTE)) GROUP BY window_start, window_end, k;
  state: {shards: 2, storage: {url: "s3://stream-state"}, encryption: {secret: {name: master, key: key}}}
---
apiVersion: culvert.dev/v1alpha1
kind: StreamJob
metadata:
  name: sql-hop
spec:
  kafka: {bootstrapServers: ["kafka-bootstrap:9092"]}
  sql: |
    CREATE TABLE events (id INT, t BIGINT, k STRING, v DECIMAL(10, 2), tag STRING, ratio DOUBLE, arrived AS PROCTIME(),
      ts AS TO_TIMESTAMP_LTZ(t, 3), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND)
    WITH ('connector' = 'kafka', 'topic' = 'events', 'format' = 'json', 'culvert.late' = 'drop');
    CREATE TABLE o (s TIMESTAMP(3), e TIMESTAMP(3), k STRING, n BIGINT, total DECIMAL(38, 2), mean DECIMAL(38, 6), least DOUBLE, most STRING, kinds BIGINT, high BIGINT)
    WITH ('connector' = 'kafka', 'format' = 'json', 'topic' = 'sql-hop');
    INSERT INTO o SELECT window_start, window_end, k, COUNT(*), SUM(v), AVG(v), MIN(ratio), MAX(tag), COUNT(DISTINCT tag), COUNT(*) FILTER (WHERE v > 5)
    FROM TABLE(HOP(TABLE events, DESCRIPTOR(ts), INTERVAL '20' SECOND, INTERVAL '1' MINUTE)) GROUP BY window_start, window_end, k;
  state: {shards: 2, storage: {url: "s3://stream-state"}, encryption: {secret: {name: master, key: key}}}
---
apiVersion: culvert.dev/v1alpha1
kind: StreamJob
metadata:
  name: sql-cumulate
spec:
  kafka: {bootstrapServers: ["kafka-bootstrap:9092"]}
  sql: |
    CREATE TABLE events (id INT, t BIGINT, k STRING, v DECIMAL(10, 2), tag STRING, ratio DOUBLE, arrived AS PROCTIME(),
      ts AS TO_TIMESTAMP_LTZ(t, 3), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND)
    WITH ('connector' = 'kafka', 'topic' = 'events', 'format' = 'json', 'culvert.late' = 'drop');
    CREATE TABLE o (s TIMESTAMP(3), e TIMESTAMP(3), k STRING, n BIGINT, total DECIMAL(38, 2), mean DECIMAL(38, 6), least DOUBLE, most STRING, kinds BIGINT, high BIGINT)
    WITH ('connector' = 'kafka', 'format' = 'json', 'topic' = 'sql-cumulate');
    INSERT INTO o SELECT window_start, window_end, k, COUNT(*), SUM(v), AVG(v), MIN(ratio), MAX(tag), COUNT(DISTINCT tag), COUNT(*) FILTER (WHERE v > 5)
    FROM TABLE(CUMULATE(TABLE events, DESCRIPTOR(ts), INTERVAL '20' SECOND, INTERVAL '2' MINUTE)) GROUP BY window_start, window_end, k;
  state: {shards: 2, storage: {url: "s3://stream-state"}, encryption: {secret: {name: master, key: key}}}
---
apiVersion: culvert.dev/v1alpha1
kind: StreamJob
metadata:
  name: sql-session
spec:
  kafka: {bootstrapServers: ["kafka-bootstrap:9092"]}
  sql: |
    CREATE TABLE events (id INT, t BIGINT, k STRING, v DECIMAL(10, 2), tag STRING, ratio DOUBLE, arrived AS PROCTIME(),
      ts AS TO_TIMESTAMP_LTZ(t, 3), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND)
    WITH ('connector' = 'kafka', 'topic' = 'events', 'format' = 'json', 'culvert.late' = 'drop');
    CREATE TABLE o (s TIMESTAMP(3), e TIMESTAMP(3), k STRING, n BIGINT, total DECIMAL(38, 2), mean DECIMAL(38, 6), least DOUBLE, most STRING, kinds BIGINT, high BIGINT)
    WITH ('connector' = 'kafka', 'format' = 'json', 'topic' = 'sql-session');
    INSERT INTO o SELECT window_start, window_end, k, COUNT(*), SUM(v), AVG(v), MIN(ratio), MAX(tag), COUNT(DISTINCT tag), COUNT(*) FILTER (WHERE v > 5)
    FROM TABLE(SESSION(TABLE events PARTITION BY k, DESCRIPTOR(ts), INTERVAL '10' SECOND)) GROUP BY window_start, window_end, k;
  state: {shards: 2, storage: {url: "s3://stream-state"}, encryption: {secret: {name: master, key: key}}}
---
apiVersion: culvert.dev/v1alpha1
kind: StreamJob
metadata:
  name: sql-running
spec:
  kafka: {bootstrapServers: ["kafka-bootstrap:9092"]}
  sql: |
    CREATE TABLE events (id INT, t BIGINT, k STRING, v DECIMAL(10, 2), tag STRING, ratio DOUBLE, arrived AS PROCTIME(),
      ts AS TO_TIMESTAMP_LTZ(t, 3), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND)
    WITH ('connector' = 'kafka', 'topic' = 'events', 'format' = 'json');
    CREATE TABLE o (k STRING, n BIGINT, total DECIMAL(38, 2), mean DECIMAL(38, 6), least DOUBLE, most STRING, kinds BIGINT, high BIGINT, PRIMARY KEY (k) NOT ENFORCED)
    WITH ('connector' = 'upsert-kafka', 'key.format' = 'json', 'value.format' = 'json', 'topic' = 'sql-running');
    INSERT INTO o SELECT UPPER(k), COUNT(*), SUM(v), AVG(v), MIN(ratio), MAX(tag), COUNT(DISTINCT tag), COUNT(*) FILTER (WHERE v > 5) FROM events GROUP BY UPPER(k);
  state: {shards: 2, storage: {url: "s3://stream-state"}, encryption: {secret: {name: master, key: key}}}
---
apiVersion: culvert.dev/v1alpha1
kind: StreamJob
metadata:
  name: sql-distinct
spec:
  kafka: {bootstrapServers: ["kafka-bootstrap:9092"]}
  sql: |
    CREATE TABLE events (id INT, t BIGINT, k STRING, v DECIMAL(10, 2), tag STRING, ratio DOUBLE, arrived AS PROCTIME(),
      ts AS TO_TIMESTAMP_LTZ(t, 3), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND)
    WITH ('connector' = 'kafka', 'topic' = 'events', 'format' = 'json');
    CREATE TABLE o (k STRING, tag STRING, PRIMARY KEY (k, tag) NOT ENFORCED)
    WITH ('connector' = 'upsert-kafka', 'key.format' = 'json', 'value.format' = 'json', 'topic' = 'sql-distinct');
    INSERT INTO o SELECT DISTINCT k, tag FROM events;
  state: {shards: 2, storage: {url: "s3://stream-state"}, encryption: {secret: {name: master, key: key}}}
---
apiVersion: culvert.dev/v1alpha1
kind: StreamJob
metadata:
  name: sql-first
spec:
  kafka: {bootstrapServers: ["kafka-bootstrap:9092"]}
  sql: |
    CREATE TABLE events (id INT, t BIGINT, k STRING, v DECIMAL(10, 2), tag STRING, ratio DOUBLE, arrived AS PROCTIME(),
      ts AS TO_TIMESTAMP_LTZ(t, 3), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND)
    WITH ('connector' = 'kafka', 'topic' = 'events', 'format' = 'json');
    CREATE TABLE o (id INT, t BIGINT, v DECIMAL(10, 2))
    WITH ('connector' = 'kafka', 'format' = 'json', 'topic' = 'sql-first');
    INSERT INTO o SELECT id, t, v FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY id ORDER BY arrived) AS n FROM events) WHERE n = 1;
  state: {shards: 2, storage: {url: "s3://stream-state"}, encryption: {secret: {name: master, key: key}}}
---
apiVersion: culvert.dev/v1alpha1
kind: StreamJob
metadata:
  name: sql-earliest
spec:
  kafka: {bootstrapServers: ["kafka-bootstrap:9092"]}
  sql: |
    CREATE TABLE events (id INT, t BIGINT, k STRING, v DECIMAL(10, 2), tag STRING, ratio DOUBLE, arrived AS PROCTIME(),
      ts AS TO_TIMESTAMP_LTZ(t, 3), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND)
    WITH ('connector' = 'kafka', 'topic' = 'events', 'format' = 'json');
    CREATE TABLE o (id INT, t BIGINT, v DECIMAL(10, 2))
    WITH ('connector' = 'kafka', 'format' = 'json', 'topic' = 'sql-earliest');
    INSERT INTO o SELECT id, t, v FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY id ORDER BY ts) AS n FROM events) WHERE n = 1;
  state: {shards: 2, storage: {url: "s3://stream-state"}, encryption: {secret: {name: master, key: key}}}
