# Each pod copies the model from object storage as it starts. The ConfigMap `churn-model` gives the URL.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - pod.yaml
  - network-policy.yaml
components:
  - ../mount
