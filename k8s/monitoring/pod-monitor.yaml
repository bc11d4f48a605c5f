# For the Prometheus Operator; one in each namespace that runs the service.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: churn
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: churn}
  jobLabel: app.kubernetes.io/instance
  podMetricsEndpoints:
    - port: http
      interval: 30s
      authorization:
        credentials: {name: churn-api-key, key: scrape}
