# The image that the Dockerfile builds. It holds the operator and the worker.
image:
  repository: culvert
  # The default is the chart's appVersion.
  tag: ""
  # Names of Secrets in the operator's namespace. Workers use those of their service account.
  pullSecrets: []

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
  nodeSelector: {}
  tolerations: []

# What a StreamJob gets where its spec is silent. One that runs gets a change at its next upgrade.
workers:
  # Empty is the image that the operator itself runs.
  image: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  serviceAccountName: null
  # As a StreamJob's `pod`.
  pod: {}

web:
  # The page has no login, so by default only `kubectl port-forward` reaches it. With NetworkPolicy peers here, such
  # as a proxy that does the login, it listens on the pod's address and gets a Service.
  allowFrom: []

# A PodMonitor and a PrometheusRule for the Prometheus operator, and a ConfigMap for Grafana's sidecar.
monitoring:
  enabled: false
  # On the first two, for Prometheus to select them by.
  labels: {}
  # Where Prometheus runs. While `enabled`, the NetworkPolicies let that namespace in.
  namespace: monitoring

# Only the operator may connect to workers, beside what is let in above. Their own connections are not limited.
networkPolicy:
  enabled: true
  # Where the workers get such a policy, beside watchNamespace. Each must exist.
  workerNamespaces: []
