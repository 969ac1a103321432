# Installs Culvert with Argo CD. Name your copy of this repository, and your image.
# Add argocd-health.lua to Argo CD too, as docs/kubernetes.md says.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: culvert
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/culvert.git
    targetRevision: main
    path: charts/culvert
    helm:
      valuesObject:
        image: {repository: example.com/culvert}
  destination:
    server: https://kubernetes.default.svc
    namespace: culvert-system
  syncPolicy:
    # Without `prune`: deleting a CRD would delete every job.
    automated: {selfHeal: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
