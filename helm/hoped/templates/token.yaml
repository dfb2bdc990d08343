{{- if and .Values.auth.enabled (not .Values.auth.secret) }}
{{- $installed := lookup "v1" "Secret" .Release.Namespace (include "hoped.tokenSecret" .) -}}
apiVersion: v1
kind: Secret
metadata: {{- include "hoped.metadata" (list . "-token" dict) | nindent 2 }}
type: Opaque
data:
  {{ quote .Values.auth.key }}: {{ dig "data" dict $installed | values | first | default (randAlphaNum 43 | b64enc) | quote }}
{{- end }}
