{{/*
A map of settings as HOPED_* variables, so that a change restarts the pod. JSON keeps 1000000 from becoming 1e+06,
and "$$" keeps Kubernetes from expanding "$(NAME)" in a value.
*/}}
{{- define "hoped.variables" -}}
{{- range $name, $value := . }}
{{- if kindIs "slice" $value }}
{{- $items := list }}
{{- range $value }}{{ $items = append $items (include "hoped.text" .) }}{{ end }}
{{- $value = join "," $items }}
{{- end }}
{{- if not (kindIs "invalid" $value) }}
- name: HOPED_{{ upper $name }}
  value: {{ include "hoped.text" $value | replace "$" "$$" | quote }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "hoped.text" -}}
{{- kindIs "string" . | ternary . (toJson .) -}}
{{- end -}}

{{/* `settings.inputs` as JSON that the daemon takes: each `topic` becomes an address. */}}
{{- define "hoped.inputs" -}}
{{- $inputs := list }}
{{- range (.Values.settings).inputs }}
{{- $input := dict }}
{{- range $name, $value := omit . "topic" }}
{{- if not (kindIs "invalid" $value) }}{{ $_ := set $input $name $value }}{{ end }}
{{- end }}
{{- with .topic }}{{ $_ := set $input "input" (include "hoped.address" (list $ .)) }}{{ end }}
{{- $inputs = append $inputs $input }}
{{- end }}
{{- if and $inputs .Values.kafka.inputTopic }}
{{- fail "give either kafka.inputTopic or settings.inputs, not both" }}
{{- end }}
{{- toJson $inputs }}
{{- end -}}

{{/*
numba and OpenBLAS size their pools from the node's CPUs, not from the container's quota. Kubernetes rounds the
figure up to a whole CPU, and gives the node's own where there is no limit, so a request is the better guide then.
*/}}
{{- define "hoped.resourceVariables" -}}
{{- $requestOnly := and (dig "requests" "cpu" "" .) (not (dig "limits" "cpu" "" .)) }}
{{- range list "NUMBA_NUM_THREADS" "OPENBLAS_NUM_THREADS" "OMP_NUM_THREADS" }}
- name: {{ . }}
  valueFrom:
    resourceFieldRef: {resource: {{ if $requestOnly }}requests.cpu{{ else }}limits.cpu{{ end }}, divisor: "1"}
{{- end }}
- name: HOPED_MEMORY_LIMIT
  valueFrom:
    resourceFieldRef: {resource: limits.memory, divisor: "1"}
{{- end -}}
