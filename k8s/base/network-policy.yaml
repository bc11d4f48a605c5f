# In: pods here or whole namespaces labelled churn-client=true, and the monitoring namespace. Out: nothing.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: churn
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: churn}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - port: http
      from:
        - podSelector: # Not matchLabels, to which kustomize would add the service's own labels.
            matchExpressions:
              - {key: churn-client, operator: In, values: ["true"]}
        - namespaceSelector:
            matchLabels: {churn-client: "true"}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
