{{- $webhook := .Values.webhook }}
{{- if $webhook.enabled }}
{{- range $path, $kind := dict "mutate" "Mutating" "validate" "Validating" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
metadata:
  name: muster
  labels:
    {{- include "muster.labels" $ | nindent 4 }}
  {{- if $webhook.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ $.Release.Namespace }}/muster-webhook
  {{- end }}
webhooks:
  - name: {{ $path }}.pods.muster.sh
    # No caBundle: Muster or cert-manager writes it, and an upgrade must leave it alone.
    clientConfig:
      {{- if $webhook.url }}
      url: {{ printf "%s/%s" $webhook.url $path | quote }}
      {{- else }}
      service: {name: muster, namespace: {{ $.Release.Namespace | quote }}, port: 443, path: /{{ $path }}}
      {{- end }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    # The API server decides this itself, so no other pod ever waits for Muster.
    matchConditions:
      - name: for-muster
        expression: {{ include "muster.isForMuster" $ }}
    failurePolicy: {{ $webhook.failurePolicy }}
    timeoutSeconds: {{ $webhook.timeoutSeconds }}
    sideEffects: None
    admissionReviewVersions: [v1]
    {{- if eq $path "mutate" }}
    # A later webhook may add containers.
    reinvocationPolicy: IfNeeded
    {{- end }}
{{- end }}
{{- end }}
