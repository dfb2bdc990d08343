{{- if .Values.prometheusRule.enabled }}
{{- /* Every selector is narrowed to this release, or two releases would each raise the other's alerts. */}}
{{- $scope := printf "namespace=%q,job=%q" .Release.Namespace (include "hoped.name" .) }}
{{- $group := first (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
{{- $disabled := .Values.prometheusRule.disabledAlerts | default list }}
{{- $unknown := $disabled }}
{{- $rules := list }}
{{- range $group.rules }}
{{- $unknown = without $unknown .alert }}
{{- if not (has .alert $disabled) }}
{{- $expr := regexReplaceAll `\bhoped_\w+` .expr (printf "${0}{%s}" $scope) | replace "}{" "," | replace `job=~".*hoped.*"` $scope }}
{{- $rules = append $rules (set . "expr" $expr) }}
{{- end }}
{{- end }}
{{- with $unknown }}{{ fail (printf "prometheusRule.disabledAlerts: no such alert: %s" (join ", " .)) }}{{ end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "hoped.metadata" (list . "" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  groups: {{- list (set $group "rules" $rules) | toYaml | nindent 4 }}
{{- end }}
