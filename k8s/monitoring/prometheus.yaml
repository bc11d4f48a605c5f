# For plain Prometheus in the cluster: add these entries to its configuration.
rule_files:
  - churn-rules.yaml # See the first line of rules.yaml.
scrape_configs:
  - job_name: churn
    scrape_interval: 30s
    authorization:
      credentials_file: secrets/churn-api-key/scrape
    kubernetes_sd_configs: # Each pod on its own: through the Service, a scrape would see one at random.
      - role: pod
        selectors:
          - {role: pod, label: app.kubernetes.io/name=churn}
        namespaces:
          names: [churn] # The key is sent to every pod that matches, so list only your own.
    relabel_configs:
      - {source_labels: [__meta_kubernetes_pod_container_port_name], regex: http, action: keep}
      - {source_labels: [__meta_kubernetes_pod_phase], regex: Failed|Succeeded, action: drop}
      - {source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_instance], target_label: job}
      - {source_labels: [__meta_kubernetes_namespace], target_label: namespace}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}
