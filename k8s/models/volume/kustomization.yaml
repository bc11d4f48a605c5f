# Takes the model from the claim `churn-models`. The ConfigMap `churn-model` names its folder there.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - pod.yaml
components:
  - ../mount
