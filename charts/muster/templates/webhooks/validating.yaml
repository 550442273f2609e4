{{- if .Values.webhook.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "muster.webhookMetadata" . | nindent 2 }}
webhooks:
  - name: validate.pods.muster.sh
    {{- include "muster.webhookCall" (list . "validate") | nindent 4 }}
    {{- include "muster.newPods" . | nindent 4 }}
    matchConditions:
      - name: for-muster
        expression: {{ include "muster.isForMuster" . }}
  # The node's agent acts on a class, whichever scheduler has placed the pod.
  - name: qos.pods.muster.sh
    {{- include "muster.webhookCall" (list . "validate") | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE], scope: Namespaced}
    objectSelector:
      matchExpressions: [{key: muster.sh/qos, operator: Exists}]
    matchConditions:
      - name: in-this-pool
        expression: >-
          {{ include "muster.namesAMuster" . }} ?
          object.spec.schedulerName == '{{ include "muster.schedulerName" . }}' :
          {{ include "muster.labelledPool" . }} == '{{ .Values.pool }}'
      - name: new-for-another-scheduler-or-relabelled
        expression: >-
          oldObject == null ? !{{ include "muster.isForMuster" . }} :
          object.metadata.?labels[?'muster.sh/qos'].hasValue() &&
          object.metadata.?labels[?'muster.sh/qos'] != oldObject.metadata.?labels[?'muster.sh/qos']
{{- end }}
