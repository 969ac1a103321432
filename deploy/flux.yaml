# Installs Culvert with Flux. Name your copy of this repository, and your image.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: culvert
  namespace: flux-system
spec:
  interval: 10m
  url: https://git.example.com/culvert.git
  ref: {branch: main}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: culvert
  namespace: flux-system
spec:
  interval: 10m
  releaseName: culvert
  targetNamespace: culvert-system
  chart:
    spec:
      chart: charts/culvert
      sourceRef: {kind: GitRepository, name: culvert}
  install: {createNamespace: true}
  # Helm alone would leave the CRDs as they were first installed.
  upgrade: {crds: CreateReplace}
  values:
    image: {repository: example.com/culvert}
