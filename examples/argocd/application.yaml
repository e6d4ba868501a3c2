# Keeps the namespace `data` in step with the pipelines and targets in a folder of your repository.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: pipelines
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/data/pipelines.git
    targetRevision: main
    path: manifests
  destination:
    name: in-cluster
    namespace: data
  syncPolicy:
    automated: {prune: true, selfHeal: true}
