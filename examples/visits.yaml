# Drops repeated clicks, gathers the rest into visits, and sums the visits up by local day.
apiVersion: culvert.dev/v1alpha1
kind: StreamJob
metadata:
  name: visits
spec:
  kafka:
    bootstrapServers: [kafka-bootstrap:9093]
  source:
    topics: [clicks]
    eventTime: {field: time, format: Rfc3339, outOfOrder: 30s}
  steps:
    - filter: {where: "page NOT LIKE '/health%'"}
    - deduplicate: {name: once, by: [id], within: 10m}
    - aggregate:
        name: visits
        window:
          session: {gap: 30m}
        groupBy: [user, upper(country) AS country]
        compute:
          pages: count(DISTINCT page)
        late:
          topic: clicks.late
    - aggregate:
        name: daily
        window:
          tumbling: {size: 1d, timeZone: Europe/Berlin}
        groupBy: [country]
        compute:
          visits: count(*)
          users: count(DISTINCT user)
          pagesPerVisit: round(avg(pages), 1)
        late:
          drop: {}
  sink:
    topic: visits.daily
  state:
    storage:
      url: s3://stream-state/culvert
    encryption:
      awsKms: {keyId: alias/stream-state}
