{{- if (.Values.serviceAccount).create -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- $metadata := include "hoped.metadata" (list . "" dict) | fromYaml }}
  {{- set $metadata "name" (include "hoped.serviceAccount" .) | toYaml | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
{{- else if (.Values.serviceAccount).annotations }}
{{- fail "serviceAccount.annotations needs serviceAccount.create" }}
{{- end }}
