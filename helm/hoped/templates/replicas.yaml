{{- if .Values.replicas.count }}
{{- $args := list "serve" (include "hoped.output" .) }}
{{- $settings := pick (.Values.settings | default dict) "rade" "ambiguity" "stall_after" }}
{{- $pod := dict "root" . "component" "replica" "values" .Values.replicas "args" $args "settings" $settings -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "hoped.metadata" (list . "-replicas" (dict "app.kubernetes.io/component" "replica")) | nindent 2 }}
spec:
  replicas: {{ .Values.replicas.count }}
  selector:
    matchLabels: {{- include "hoped.selector" . | nindent 6 }}
      app.kubernetes.io/component: replica
  template: {{- include "hoped.pod" $pod | trim | nindent 4 }}
{{- end }}
