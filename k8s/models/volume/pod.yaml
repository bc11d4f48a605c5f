apiVersion: v1
kind: PodTemplate
metadata:
  name: model-source
  annotations: {config.kubernetes.io/local-config: "true"} # Copied from, never applied.
template:
  spec:
    containers:
      - name: churn
        env:
          - name: CHURN_MODEL
            valueFrom:
              configMapKeyRef: {name: churn-model, key: MODEL}
        volumeMounts:
          - {name: model, mountPath: /mnt/models, readOnly: true}
    volumes:
      - name: model
        persistentVolumeClaim: {claimName: churn-models, readOnly: true}
