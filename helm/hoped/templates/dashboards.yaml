{{- if .Values.dashboards.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "hoped.metadata" (list . "-dashboards" .Values.dashboards.labels) | nindent 2 }}
  {{- with .Values.dashboards.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data: {{- (.Files.Glob "files/dashboards/*.json").AsConfig | nindent 2 }}
{{- end }}
