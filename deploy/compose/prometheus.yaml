global:
  scrape_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: effortgate
    static_configs:
      - targets: ["effortgate:9464"]
