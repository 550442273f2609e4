{{/* The API server decides each webhook's matchConditions itself, so nothing else ever waits for Muster. */}}

{{- define "muster.webhookMetadata" -}}
{{ include "muster.clusterMetadata" (list . "muster") }}
{{- if .Values.webhook.certManager.enabled }}
annotations:
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/muster-webhook
{{- end }}
{{- end }}

{{/* Given the root and the path that is called. */}}
{{- define "muster.webhookCall" -}}
{{- $root := index . 0 }}
{{- $path := index . 1 }}
{{- $webhook := $root.Values.webhook -}}
# No caBundle: Muster or cert-manager writes it, and an upgrade must leave it alone.
clientConfig:
  {{- if $webhook.url }}
  url: {{ printf "%s/%s" $webhook.url $path | quote }}
  {{- else }}
  service: {name: muster, namespace: {{ $root.Release.Namespace | quote }}, port: 443, path: /{{ $path }}}
  {{- end }}
failurePolicy: {{ $webhook.failurePolicy }}
timeoutSeconds: {{ $webhook.timeoutSeconds }}
sideEffects: None
admissionReviewVersions: [v1]
{{- end }}

{{- define "muster.newPods" -}}
rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
{{- end }}
