{{/*
A map of settings as HOPED_* variables, so that a change restarts the pod. JSON keeps 1000000 from becoming 1e+06,
and "$$" keeps Kubernetes from expanding "$(NAME)" in a value.
*/}}
{{- define "hoped.variables" -}}
{{- range $name, $value := . }}
{{- if kindIs "slice" $value }}{{ $value = join "," $value }}{{ end }}
{{- if not (kindIs "invalid" $value) }}
- name: HOPED_{{ upper $name }}
  value: {{ kindIs "string" $value | ternary $value (toJson $value) | replace "$" "$$" | quote }}
{{- end }}
{{- end }}
{{- end -}}

{{/* For each setting that names a secret file: the Secret and its key. */}}
{{- define "hoped.secretFiles" -}}
{{- if .Values.auth.enabled }}
token_file: {{ list (include "hoped.tokenSecret" .) .Values.auth.key | toJson }}
{{- end }}
{{- with .Values.kafka }}
{{- if .sasl.secret }}
kafka_password_file: {{ list .sasl.secret .sasl.passwordKey | toJson }}
{{- end }}
{{- if .ca.secret }}
kafka_ca_file: {{ list .ca.secret .ca.key | toJson }}
{{- end }}
{{- if .clientCertificate.secret }}
kafka_cert_file: {{ list .clientCertificate.secret .clientCertificate.certKey | toJson }}
kafka_key_file: {{ list .clientCertificate.secret .clientCertificate.keyKey | toJson }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Credentials that the protocol would not use are a mistake, and a silent one would leave the traffic in the clear. */}}
{{- define "hoped.checkKafka" -}}
{{- if hasKey .options "ssl_password" }}
{{- fail "kafka.options.ssl_password would stand in the pod's spec in the clear; put an unencrypted key in the Secret" }}
{{- end }}
{{- if ne (hasPrefix "SASL" .securityProtocol) (not (empty .sasl.secret)) }}
{{- fail "kafka.sasl.secret and a kafka.securityProtocol of SASL_SSL or SASL_PLAINTEXT need each other" }}
{{- end }}
{{- if and (or .ca.secret .clientCertificate.secret) (not (hasSuffix "SSL" .securityProtocol)) }}
{{- fail "kafka.ca and kafka.clientCertificate need a kafka.securityProtocol of SSL or SASL_SSL" }}
{{- end }}
{{- end -}}

{{- define "hoped.kafkaVariables" -}}
{{- include "hoped.checkKafka" . }}
{{- include "hoped.variables" (dict "kafka_security_protocol" .securityProtocol) }}
{{- with .options }}
{{- include "hoped.variables" (dict "kafka_options" .) }}
{{- end }}
{{- if .sasl.secret }}
{{- include "hoped.variables" (dict "kafka_sasl_mechanism" .sasl.mechanism) }}
{{- if .sasl.username }}
{{- include "hoped.variables" (dict "kafka_username" .sasl.username) }}
{{- else }}
- name: HOPED_KAFKA_USERNAME
  valueFrom:
    secretKeyRef: {{ dict "name" .sasl.secret "key" .sasl.usernameKey | toJson }}
{{- end }}
{{- end }}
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
