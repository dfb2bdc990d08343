{{- if .Values.serviceMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "hoped.metadata" (list . "" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "hoped.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      relabelings:
        - action: replace
          targetLabel: job
          replacement: {{ include "hoped.name" . }}
        # The writer's name outlives its address, so its history goes on after an upgrade.
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_name]
          targetLabel: instance
{{- end }}
