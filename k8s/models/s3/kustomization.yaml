# Each pod copies the model from object storage as it starts. The ConfigMap `churn-model` gives the URL.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - pod.yaml
  - network-policy.yaml
components:
  - ../mount
replacements:
  - source:
      name: model-source
      fieldPath: template.spec.initContainers
    targets:
      - select: {kind: Deployment, labelSelector: app.kubernetes.io/part-of=churn}
        fieldPaths: ["spec.template.spec.initContainers"]
        options: {create: true}
      - select: {kind: CronJob, labelSelector: app.kubernetes.io/part-of=churn}
        fieldPaths: ["spec.jobTemplate.spec.template.spec.initContainers"]
        options: {create: true}
      - select: {kind: RayJob, labelSelector: app.kubernetes.io/part-of=churn}
        fieldPaths: ["spec.rayClusterSpec.headGroupSpec.template.spec.initContainers"]
        options: {create: true}
