{{/*
How the pods reach Kafka and the schema registry. Each of the two gives YAML with up to three maps, all by setting:
`plain` values, `files` with their projected sources, and `secret` variables with their Secret and key.
*/}}

{{- define "hoped.kafka" -}}
{{- include "hoped.checkKafka" . }}
{{- $oauth := .oauth | default dict }}
{{- $user := $oauth.tokenUrl | empty | ternary "kafka_username" "kafka_oauth_client_id" }}
{{- $password := $oauth.tokenUrl | empty | ternary "kafka_password_file" "kafka_oauth_client_secret_file" }}
plain:
  kafka_security_protocol: {{ .securityProtocol }}
  kafka_sasl_mechanism: {{ if hasPrefix "SASL" .securityProtocol }}{{ .sasl.mechanism }}{{ end }}
  {{ $user }}: {{ .sasl.username | default nil | toJson }}
  kafka_oauth_token_url: {{ $oauth.tokenUrl | default nil | toJson }}
  kafka_oauth_scope: {{ $oauth.scope | default nil | toJson }}
  kafka_oauth_audience: {{ $oauth.audience | default nil | toJson }}
  kafka_oauth_extensions: {{ $oauth.extensions | default nil | toJson }}
  kafka_aws_region: {{ .awsRegion | default nil | toJson }}
  kafka_options: {{ .options | default nil | toJson }}
secret:
  {{- if and .sasl.secret (not .sasl.username) }}
  {{ $user }}: {{ dict "name" .sasl.secret "key" .sasl.usernameKey | toJson }}
  {{- end }}
files:
  {{- include "hoped.secretFile" (list $password .sasl "passwordKey") }}
  {{- include "hoped.tlsFiles" (list "kafka" .) }}
  {{- include "hoped.secretFile" (list "kafka_oauth_ca_file" $oauth.ca "key") }}
  {{- if ($oauth.serviceAccountToken).audience }}
  kafka_oauth_token_file:
    serviceAccountToken: {{ merge (dict "path" "kafka_oauth_token_file") $oauth.serviceAccountToken | toJson }}
  {{- end }}
{{- end -}}

{{- define "hoped.registry" -}}
{{- include "hoped.checkRegistry" . }}
plain:
  schema_registry: {{ .url | default nil | toJson }}
  schema_registry_username: {{ .username | default nil | toJson }}
secret:
  {{- if and .secret (not .username) }}
  schema_registry_username: {{ dict "name" .secret "key" .usernameKey | toJson }}
  {{- end }}
files:
  {{- include "hoped.secretFile" (list "schema_registry_password_file" . "passwordKey") }}
  {{- include "hoped.tlsFiles" (list "schema_registry" .) }}
{{- end -}}

{{/* An entry of `files`, if a Secret is named. Takes (list SETTING VALUES NAME-OF-THE-KEY). */}}
{{- define "hoped.secretFile" -}}
{{- $values := index . 1 }}
{{- if ($values).secret }}
{{- $item := dict "key" (get $values (last .)) "path" (first .) }}
  {{ first . }}: {{ dict "secret" (dict "name" $values.secret "items" (list $item)) | toJson }}
{{- end }}
{{- end -}}

{{/* Takes (list PREFIX VALUES). */}}
{{- define "hoped.tlsFiles" -}}
{{- include "hoped.secretFile" (list (print (first .) "_ca_file") (last .).ca "key") }}
{{- include "hoped.secretFile" (list (print (first .) "_cert_file") (last .).clientCertificate "certKey") }}
{{- include "hoped.secretFile" (list (print (first .) "_key_file") (last .).clientCertificate "keyKey") }}
{{- end -}}

{{/* Credentials that the protocol would not use are a mistake, and a silent one would leave the traffic in the clear. */}}
{{- define "hoped.checkKafka" -}}
{{- $oauth := .oauth | default dict }}
{{- $mechanism := hasPrefix "SASL" .securityProtocol | ternary .sasl.mechanism "" }}
{{- $ownToken := ($oauth.serviceAccountToken).audience }}
{{- $ofEndpoint := or $oauth.scope $oauth.audience ($oauth.ca).secret }}
{{- if hasKey .options "ssl_password" }}
{{- fail "kafka.options.ssl_password would stand in the pod's spec in the clear; put an unencrypted key in the Secret" }}
{{- end }}
{{- if and (or .awsRegion (eq .sasl.mechanism "AWS_MSK_IAM")) (ne (print .securityProtocol " " $mechanism) "SASL_SSL AWS_MSK_IAM") }}
{{- fail "MSK needs a kafka.securityProtocol of SASL_SSL, and a kafka.sasl.mechanism of AWS_MSK_IAM" }}
{{- end }}
{{- if eq $mechanism "OAUTHBEARER" }}
{{- if eq (empty $oauth.tokenUrl) (empty $ownToken) }}
{{- fail "OAUTHBEARER needs either kafka.oauth.tokenUrl or kafka.oauth.serviceAccountToken.audience" }}
{{- else if and $ownToken $ofEndpoint }}
{{- fail "kafka.oauth.scope, .audience and .ca need kafka.oauth.tokenUrl" }}
{{- else if and ($oauth.ca).secret (not (hasPrefix "https:" $oauth.tokenUrl)) }}
{{- fail "kafka.oauth.ca needs a kafka.oauth.tokenUrl that starts with https://" }}
{{- end }}
{{- else if or $oauth.tokenUrl $ownToken $ofEndpoint $oauth.extensions (eq .sasl.mechanism "OAUTHBEARER") }}
{{- fail "OAuth needs a kafka.securityProtocol of SASL_SSL or SASL_PLAINTEXT, and a kafka.sasl.mechanism of OAUTHBEARER" }}
{{- end }}
{{- if or $ownToken (eq $mechanism "AWS_MSK_IAM") }}
{{- if or .sasl.secret .sasl.username }}
{{- fail "the pod logs in to Kafka as its service account, so kafka.sasl.secret and .username would go unused" }}
{{- end }}
{{- else if or (ne (empty $mechanism) (empty .sasl.secret)) (and .sasl.username (not .sasl.secret)) }}
{{- fail "kafka.sasl.secret and a kafka.securityProtocol of SASL_SSL or SASL_PLAINTEXT need each other" }}
{{- end }}
{{- if and (or .ca.secret .clientCertificate.secret) (not (hasSuffix "SSL" .securityProtocol)) }}
{{- fail "kafka.ca and kafka.clientCertificate need a kafka.securityProtocol of SSL or SASL_SSL" }}
{{- end }}
{{- end -}}

{{- define "hoped.checkRegistry" -}}
{{- if and (or .secret .username) (not (and .secret .url)) }}
{{- fail "a login to the registry needs schemaRegistry.url and schemaRegistry.secret" }}
{{- end }}
{{- if and (or (.ca).secret (.clientCertificate).secret) (not (hasPrefix "https:" (.url | default ""))) }}
{{- fail "schemaRegistry.ca and .clientCertificate need a schemaRegistry.url that starts with https://" }}
{{- end }}
{{- end -}}
