# Copies the model's volume, mount and path (pod.yaml in ../volume or ../s3) into every pod that reads it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
replacements:
  - source:
      name: model-source
      fieldPath: template.spec.volumes.[name=model]
    targets:
      - select: {kind: Deployment, labelSelector: app.kubernetes.io/part-of=churn}
        fieldPaths: ["spec.template.spec.volumes.[name=model]"]
        options: {create: true}
      - select: {kind: CronJob, labelSelector: app.kubernetes.io/part-of=churn}
        fieldPaths: ["spec.jobTemplate.spec.template.spec.volumes.[name=model]"]
        options: {create: true}
      - select: {kind: RayJob, labelSelector: app.kubernetes.io/part-of=churn}
        fieldPaths: ["spec.rayClusterSpec.headGroupSpec.template.spec.volumes.[name=model]"]
        options: {create: true}
  - source:
      name: model-source
      fieldPath: template.spec.containers.0.volumeMounts.[name=model]
    targets:
      - select: {kind: Deployment, labelSelector: app.kubernetes.io/part-of=churn}
        fieldPaths: ["spec.template.spec.containers.0.volumeMounts.[name=model]"]
        options: {create: true}
      - select: {kind: CronJob, labelSelector: app.kubernetes.io/part-of=churn}
        fieldPaths: ["spec.jobTemplate.spec.template.spec.containers.0.volumeMounts.[name=model]"]
        options: {create: true}
      - select: {kind: RayJob, labelSelector: app.kubernetes.io/part-of=churn}
        fieldPaths: ["spec.rayClusterSpec.headGroupSpec.template.spec.containers.0.volumeMounts.[name=model]"]
        options: {create: true}
  - source:
      name: model-source
      fieldPath: template.spec.containers.0.env.[name=CHURN_MODEL]
    targets:
      - select: {kind: Deployment, labelSelector: app.kubernetes.io/part-of=churn}
        fieldPaths: ["spec.template.spec.containers.0.env.[name=CHURN_MODEL]"]
        options: {create: true}
      - select: {kind: CronJob, labelSelector: app.kubernetes.io/part-of=churn}
        fieldPaths: ["spec.jobTemplate.spec.template.spec.containers.0.env.[name=CHURN_MODEL]"]
        options: {create: true}
      - select: {kind: RayJob, labelSelector: app.kubernetes.io/part-of=churn}
        fieldPaths: ["spec.rayClusterSpec.headGroupSpec.template.spec.containers.0.env.[name=CHURN_MODEL]"]
        options: {create: true}
