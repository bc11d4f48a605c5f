apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - service.yaml
  - scaling.yaml
  - network-policy.yaml
labels:
  - includeSelectors: true
    pairs:
      app.kubernetes.io/name: churn
      app.kubernetes.io/instance: churn # Becomes the `job` label in Prometheus.
  - pairs:
      app.kubernetes.io/part-of: churn
