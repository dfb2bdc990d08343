apiVersion: 1
providers:
  - name: hoped
    type: file
    options: {path: /etc/grafana/dashboards}
