# Every pod, ready or not, for scraping. Queries do not belong here.
apiVersion: v1
kind: Service
metadata: {{- include "hoped.metadata" (list . "-pods" (dict "app.kubernetes.io/component" "metrics")) | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "hoped.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
{{- /* A replica knows no edges and so answers differently: the two kinds never share a Service. */}}
{{- $suffixes := dict "writer" "" }}
{{- if .Values.replicas.count }}{{ $_ := set $suffixes "replica" "-replicas" }}{{ end }}
{{- range $component, $suffix := $suffixes }}
---
apiVersion: v1
kind: Service
metadata: {{- include "hoped.metadata" (list $ $suffix (dict "app.kubernetes.io/component" $component)) | nindent 2 }}
  {{- with $.Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $.Values.service.type }}
  selector: {{- include "hoped.selector" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $component }}
  ports:
    - {name: http, port: {{ $.Values.service.port }}, targetPort: http}
{{- end }}
