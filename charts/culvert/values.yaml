# The image that the Dockerfile builds. It holds the operator and the worker.
image:
  repository: culvert
  # The default is the chart's appVersion.
  tag: ""

# The only namespace that the operator works in, with a Role in place of a ClusterRole. Empty is all.
watchNamespace: ""

operator:
  # One leads, and another takes over within 15 seconds.
  replicas: 2
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 256Mi}
  # Such as CULVERT_LOG.
  env: []

# What a StreamJob gets where its spec is silent. One that runs gets a change at its next upgrade.
workers:
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  serviceAccountName: null
  # As a StreamJob's `pod`.
  pod: {}

# Nothing may connect to the operator, and only the operator to workers. Their own connections are not limited.
networkPolicy:
  enabled: true
  # Where the workers get such a policy, beside watchNamespace. Each must exist.
  workerNamespaces: []
