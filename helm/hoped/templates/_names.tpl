{{/* A Service's name starts with a letter and has no dot. A pod's revision label adds 11 characters, within 63. */}}
{{- define "hoped.name" -}}
{{- $name := contains "hoped" .Release.Name | ternary .Release.Name (printf "%s-hoped" .Release.Name) -}}
{{- if not (regexMatch "^[a-z]" $name) }}{{ $name = printf "hoped-%s" .Release.Name }}{{ end -}}
{{- .Values.fullnameOverride | default $name | replace "." "-" | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "hoped.selector" -}}
app.kubernetes.io/name: hoped
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "hoped.labels" -}}
{{ include "hoped.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* Takes (list $ NAME-SUFFIX EXTRA-LABELS). */}}
{{- define "hoped.metadata" -}}
{{- $root := first . -}}
name: {{ include "hoped.name" $root }}{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels: {{- merge (include "hoped.labels" $root | fromYaml) (index . 2 | default dict) | toYaml | nindent 2 }}
{{- end -}}

{{- define "hoped.tokenSecret" -}}
{{- .Values.auth.secret | default (printf "%s-token" (include "hoped.name" .)) -}}
{{- end -}}

{{/* Empty for the namespace's default one. */}}
{{- define "hoped.serviceAccount" -}}
{{- with .Values.serviceAccount }}{{ .name | default (.create | default false | ternary (include "hoped.name" $) "") }}{{ end -}}
{{- end -}}

{{/* Takes (list $ TOPIC-OR-PREFIX). */}}
{{- define "hoped.address" -}}
kafka://{{ join "," (first .).Values.kafka.brokers }}/{{ last . }}
{{- end -}}

{{- define "hoped.input" -}}
{{- include "hoped.address" (list . (.Values.kafka.inputTopic | default "edges")) -}}
{{- end -}}

{{- define "hoped.output" -}}
{{- include "hoped.address" (list . (.Values.kafka.outputPrefix | default .Release.Name)) -}}
{{- end -}}
