# For the Prometheus Operator and Grafana's dashboard sidecar, as kube-prometheus-stack installs them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rules.yaml
  - pod-monitor.yaml
configMapGenerator:
  - name: churn-dashboard
    files: [churn.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"}
