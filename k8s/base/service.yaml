apiVersion: v1
kind: Service
metadata:
  name: churn
spec:
  ports:
    - {name: http, port: 80, targetPort: http}
