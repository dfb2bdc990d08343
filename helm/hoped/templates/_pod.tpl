{{/*
The pod template of the writer and of a replica. It takes a dict of `root`, `component`, `values` (that component's
own), `args`, `settings`, and optionally further `mounts` and `volumes`, and the values of a `registry`.
*/}}
{{- define "hoped.pod" -}}
{{- $all := .root.Values }}
{{- $reach := dict "plain" dict "secret" dict "files" dict }}
{{- range list (include "hoped.kafka" $all.kafka) (include "hoped.registry" (.registry | default dict)) }}
{{- range $part, $entries := fromYaml . }}{{ $_ := merge (get $reach $part) ($entries | default dict) }}{{ end }}
{{- end }}
{{- $files := $reach.files }}
{{- if $all.auth.enabled }}
{{- $token := dict "secret" (include "hoped.tokenSecret" .root) "key" $all.auth.key }}
{{- $_ := merge $files (include "hoped.secretFile" (list "token_file" $token "key") | fromYaml) }}
{{- end }}
{{- $settings := dict "listen" "0.0.0.0:8080" "auth" $all.auth.enabled }}
{{- range $setting, $_ := $files }}
{{- $_ := set $settings $setting (printf "/etc/hoped/%s" $setting) }}
{{- end }}
{{- $labels := set (include "hoped.selector" .root | fromYaml) "app.kubernetes.io/component" .component -}}
metadata:
  labels: {{- merge $labels (.values.podLabels | default dict) | toYaml | nindent 4 }}
  {{- with .values.podAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with include "hoped.serviceAccount" .root }}
  serviceAccountName: {{ quote . }}
  {{- end }}
  automountServiceAccountToken: false
  # A Service named hoped would otherwise add HOPED_* variables of its own.
  enableServiceLinks: false
  terminationGracePeriodSeconds: 60
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
    fsGroupChangePolicy: OnRootMismatch
    {{- with $all.podSecurityContext }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- with $all.imagePullSecrets }}
  imagePullSecrets: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- range $key, $value := pick .values "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
  {{- if $value }}
  {{ $key }}: {{ toJson $value }}
  {{- end }}
  {{- end }}
  containers:
    - name: hoped
      image: "{{ $all.image.repository }}:{{ $all.image.tag | default .root.Chart.AppVersion }}"
      imagePullPolicy: {{ $all.image.pullPolicy }}
      args: {{ toJson .args }}
      env:
        - {name: NUMBA_CACHE_DIR, value: /tmp/numba}
        {{- include "hoped.variables" .settings | trim | nindent 8 }}
        {{- include "hoped.variables" $settings | trim | nindent 8 }}
        {{- include "hoped.variables" $reach.plain | trim | nindent 8 }}
        {{- range $setting, $key := $reach.secret }}
        - {name: HOPED_{{ upper $setting }}, valueFrom: {secretKeyRef: {{ toJson $key }}}}
        {{- end }}
        {{- include "hoped.resourceVariables" (.values.resources | default dict) | trim | nindent 8 }}
        {{- with .values.extraEnv }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      ports:
        - {name: http, containerPort: 8080}
      # Catching up on a long topic has no bound, so start-up waits for /healthz and not for /readyz.
      startupProbe:
        httpGet: {path: /healthz, port: http}
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: {{ div (add .values.startupSeconds 4) 5 }}
      readinessProbe:
        httpGet: {path: /readyz, port: http}
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 3
      # Prometheus gets a minute to see a stall before the restart hides it.
      livenessProbe:
        httpGet: {path: /healthz, port: http}
        periodSeconds: 15
        timeoutSeconds: 10
        failureThreshold: 5
      terminationMessagePolicy: FallbackToLogsOnError
      {{- with .values.resources }}
      resources: {{- toYaml . | nindent 8 }}
      {{- end }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        {{- if $files }}
        - {name: secrets, mountPath: /etc/hoped, readOnly: true}
        {{- end }}
        {{- range concat (.mounts | default list) (.values.extraVolumeMounts | default list) }}
        - {{ toJson . }}
        {{- end }}
  volumes:
    - {name: tmp, emptyDir: {}}
    {{- if $files }}
    - name: secrets
      projected:
        defaultMode: 288  # 0440
        sources:
          {{- range $files }}
          - {{ toJson . }}
          {{- end }}
    {{- end }}
    {{- range concat (.volumes | default list) (.values.extraVolumes | default list) }}
    - {{ toJson . }}
    {{- end }}
{{- end -}}
