# Ray runs any code that comes with its token, which travels in the clear. Admit only its own pods and the operator.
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
