apiVersion: v2
name: culvert
description: Masks and aggregates Kafka streams, exactly once, on encrypted state
type: application
version: 0.1.0
appVersion: 0.1.0
# Workers learn their ordinal from the pod-index label.
kubeVersion: ">=1.28.0-0"
