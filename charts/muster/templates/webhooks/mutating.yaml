{{- if .Values.webhook.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "muster.webhookMetadata" . | nindent 2 }}
# They are called in this order, so the rest see a pod as its profiles have left it.
webhooks:
  {{- include "muster.profileWebhooks" . | nindent 2 }}
  {{- include "muster.userWebhooks" . | nindent 2 }}
  - name: mutate.pods.muster.sh
    {{- include "muster.webhookCall" (list . "mutate") | nindent 4 }}
    {{- include "muster.newPods" . | nindent 4 }}
    matchConditions:
      - name: for-muster
        expression: {{ include "muster.isForMuster" . }}
    # A later webhook may add containers.
    reinvocationPolicy: IfNeeded
  {{- if .Values.features.admission }}
  {{- include "muster.queueWebhooks" . | nindent 2 }}
  {{- end }}
{{- end }}
