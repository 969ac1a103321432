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
  # Such as AWS_REGION, or CULVERT_LOG.
  env: []
  # Such as the role that lets it ask AWS KMS for wrapped data keys.
  serviceAccountAnnotations: {}

# What a StreamJob gets where its spec is silent. One that runs gets a change at its next upgrade.
workers:
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  serviceAccountName: null
  # As a StreamJob's `pod`.
  pod: {}

# The values of awsKms.endpoint that a job may set without credentials of its own.
allowedKmsEndpoints: []
