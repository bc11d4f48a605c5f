# Ray runs any code that reaches its ports, so only its own pods and the operator may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: churn-ray
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: churn-ray}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: churn-ray}
    - ports:
        - port: 8265
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: ray-system}
