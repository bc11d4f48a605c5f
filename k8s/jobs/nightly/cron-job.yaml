apiVersion: v1
kind: ServiceAccount
metadata:
  name: churn-batch
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: churn-batch
spec:
  schedule: "17 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 21600
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 7200
      template:
        spec:
          restartPolicy: Never
          serviceAccountName: churn-batch
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: churn
              image: churn-service:0.1.0-cpu
              args: [score]
              env:
                - {name: CHURN_MODEL, value: /models/bank} # The demonstration model. See ../../models.
              envFrom:
                - configMapRef: {name: churn-batch} # CHURN_INPUT, CHURN_OUT and any other setting.
                - secretRef: {name: churn-storage, optional: true} # AWS_* variables.
              resources:
                requests: {cpu: "2", memory: 1Gi}
                limits: {cpu: "4", memory: 4Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
          volumes:
            - name: tmp
              emptyDir: {}
