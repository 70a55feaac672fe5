apiVersion: 1
providers:
  - name: effortgate
    folder: effortgate
    type: file
    options:
      path: /etc/grafana/dashboards
