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
{{- $webhook := .Values.webhook }}
{{- if $webhook.enabled }}
{{- range $path, $kind := dict "mutate" "Mutating" "validate" "Validating" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
metadata:
  name: muster{{ include "muster.suffix" $ }}
  labels:
    {{- include "muster.labels" $ | nindent 4 }}
  {{- if $webhook.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ $.Release.Namespace }}/muster-webhook
  {{- end }}
# The API server decides the matchConditions itself, so nothing else ever waits for Muster.
webhooks:
  {{- if eq $path "mutate" }}
  {{- include "muster.profileWebhooks" $ | nindent 2 }}
  {{- end }}
  - name: {{ $path }}.pods.muster.sh
    {{- include "muster.webhookCall" (list $ $path) | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    matchConditions:
      - name: for-muster
        expression: {{ include "muster.isForMuster" $ }}
    {{- if eq $path "mutate" }}
    # A later webhook may add containers.
    reinvocationPolicy: IfNeeded
  - name: queue.pods.muster.sh
    {{- include "muster.webhookCall" (list $ "queue") | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    matchConditions:
      - name: names-a-queue
        expression: {{ include "muster.hasQueueLabel" $ | quote }}
      - name: for-another-scheduler
        expression: "!({{ include "muster.isForMuster" $ }}) && !object.spec.?schedulerName.orValue('').matches('^muster(-.+)?$')"
      {{- with $.Values.pool }}
      - name: in-this-pool
        expression: {{ include "muster.labelledPool" $ }} == '{{ . }}'
      {{- end }}
      - name: not-of-an-admitted-job
        expression: "!object.metadata.?annotations[?'muster.sh/admitted'].hasValue()"
  - name: queue.jobs.muster.sh
    {{- include "muster.webhookCall" (list $ "queue") | nindent 4 }}
    rules:
      {{- range include "muster.jobKinds" $ | fromYamlArray }}
      - apiGroups: {{ toJson .apiGroups }}
        apiVersions: ["*"]
        resources: {{ toJson .resources }}
        operations: [CREATE, UPDATE]
        scope: Namespaced
      {{- end }}
    matchConditions:
      - name: not-muster
        expression: {{ include "muster.isNotMuster" $ }}
      {{- with $.Values.pool }}
      # Without a label, its pods may name this pool.
      - name: in-no-other-pool
        expression: {{ include "muster.labelledPool" $ }} in ['', '{{ . }}']
      {{- end }}
      - name: new-in-a-queue-or-changed-while-it-waits
        expression: >-
          oldObject == null ? {{ include "muster.hasQueueLabel" $ }} :
          oldObject.metadata.?labels[?'muster.sh/admission'].orValue('Admitted') != 'Admitted' &&
          object.?spec != oldObject.?spec
  {{- if has "kueue" (($.Values.config | default dict).takeOver | default list) }}
  - name: queue.serving.muster.sh
    {{- include "muster.webhookCall" (list $ "queue") | nindent 4 }}
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets], operations: [CREATE, UPDATE], scope: Namespaced}
      - {apiGroups: [leaderworkerset.x-k8s.io], apiVersions: [v1], resources: [leaderworkersets], operations: [CREATE, UPDATE], scope: Namespaced}
    objectSelector:
      matchExpressions: [{key: kueue.x-k8s.io/queue-name, operator: Exists}]
  {{- end }}
    {{- else }}
  # The node's agent acts on a class, whichever scheduler has placed the pod.
  - name: qos.pods.muster.sh
    {{- include "muster.webhookCall" (list $ $path) | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE], scope: Namespaced}
    objectSelector:
      matchExpressions: [{key: muster.sh/qos, operator: Exists}]
    matchConditions:
      - name: in-this-pool
        expression: >-
          object.spec.?schedulerName.orValue('').matches('^muster(-.+)?$') ?
          object.spec.schedulerName == '{{ include "muster.schedulerName" $ }}' :
          {{ include "muster.labelledPool" $ }} == '{{ $.Values.pool }}'
      - name: new-for-another-scheduler-or-relabelled
        expression: >-
          oldObject == null ? !({{ include "muster.isForMuster" $ }}) :
          object.metadata.?labels[?'muster.sh/qos'].hasValue() &&
          object.metadata.?labels[?'muster.sh/qos'] != oldObject.metadata.?labels[?'muster.sh/qos']
    {{- end }}
{{- end }}
{{- end }}
