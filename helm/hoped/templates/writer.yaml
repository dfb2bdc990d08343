{{- $settings := deepCopy (.Values.settings | default dict) }}
{{- if $settings.inputs }}
{{- $_ := set $settings "inputs" (include "hoped.inputs" .) }}
{{- else }}
{{- $_ := set (unset $settings "inputs") "input" (include "hoped.input" .) }}
{{- end }}
{{- $_ := set $settings "output" (include "hoped.output" .) }}
{{- $_ := set $settings "state" "/var/lib/hoped/state" }}
{{- $pod := dict "root" . "component" "writer" "values" .Values.writer "args" (list "run") "settings" $settings }}
{{- $_ := set $pod "registry" .Values.schemaRegistry }}
{{- $_ := set $pod "mounts" (list (dict "name" "state" "mountPath" "/var/lib/hoped")) }}
{{- with .Values.persistence.existingClaim }}
{{- $_ := set $pod "volumes" (list (dict "name" "state" "persistentVolumeClaim" (dict "claimName" .))) }}
{{- end -}}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "hoped.metadata" (list . "" (dict "app.kubernetes.io/component" "writer")) | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "hoped.name" . }}-pods
  # An upgrade must replace an unready pod, since it is often the cure. The default policy waits for readiness, and so
  # does Parallel under the MaxUnavailableStatefulSet feature, unless the allowance exceeds the one pod that is down.
  podManagementPolicy: Parallel
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {partition: 0, maxUnavailable: 2}
  selector:
    matchLabels: {{- include "hoped.selector" . | nindent 6 }}
      app.kubernetes.io/component: writer
  template: {{- include "hoped.pod" $pod | trim | nindent 4 }}
  {{- if not .Values.persistence.existingClaim }}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.persistence.size }}
  {{- end }}
