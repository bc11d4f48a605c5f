# Where a RayJob names other objects, so that kustomize follows generated names.
nameReference:
  - kind: ConfigMap
    fieldSpecs:
      - {kind: RayJob, path: spec/rayClusterSpec/headGroupSpec/template/spec/containers/envFrom/configMapRef/name}
      - {kind: RayJob, path: spec/rayClusterSpec/headGroupSpec/template/spec/containers/env/valueFrom/configMapKeyRef/name}
      - {kind: RayJob, path: spec/rayClusterSpec/headGroupSpec/template/spec/initContainers/env/valueFrom/configMapKeyRef/name}
  - kind: ServiceAccount
    fieldSpecs:
      - {kind: RayJob, path: spec/rayClusterSpec/headGroupSpec/template/spec/serviceAccountName}
      - {kind: RayJob, path: spec/rayClusterSpec/workerGroupSpecs/template/spec/serviceAccountName}
