apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ray-job.yaml
  - network-policy.yaml
configurations:
  - references.yaml
labels:
  - pairs:
      app.kubernetes.io/part-of: churn
