apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - cron-job.yaml
labels:
  - includeTemplates: true
    pairs:
      app.kubernetes.io/name: churn-batch
      app.kubernetes.io/part-of: churn
