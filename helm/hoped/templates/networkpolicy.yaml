{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "hoped.metadata" (list . "" dict) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "hoped.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  {{- /* To Kubernetes an empty `from` means everyone, so an empty list gets no rule at all. */}}
  {{- with .Values.networkPolicy.from }}
  ingress:
    - ports: [{port: http, protocol: TCP}]
      from: {{- toYaml . | nindent 8 }}
  {{- end }}
{{- end }}
