# The job that made the savepoints and the audit log here, after the events {"id":N,"t":N,"word":"a"} for N from 1 to 3.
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
  name: spend
spec:
  kafka:
    bootstrapServers: [kafka-bootstrap:9092]
  source:
    topics: [stored-words]
    eventTime: {field: t, format: UnixMillis}
  steps:
    - deduplicate: {name: once, by: [id], within: 1h}
    - aggregate:
        name: hopping
        window:
          hopping: {size: 2m, slide: 1m}
        groupBy: [word]
        compute:
          ids: count(DISTINCT id)
          total: count(*)
        late: {drop: {}}
  sink:
    topic: stored-counts
  state:
    shards: 2
    storage:
      url: s3://stream-state/culvert
    encryption:
      secret: {name: master, key: key}
