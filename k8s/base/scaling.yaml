apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: churn
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: churn}
  minReplicas: 2
  maxReplicas: 10
  metrics: # With a GPU too, a replica's limit is the one core that reads requests.
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: churn
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: churn}
