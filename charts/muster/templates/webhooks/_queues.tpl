{{/* The webhooks that hold back work until it is admitted. */}}
{{- define "muster.queueWebhooks" -}}
{{- $kueue := has "kueue" (.Values.config).takeOver -}}
- name: queue.pods.muster.sh
  {{- include "muster.webhookCall" (list . "queue") | nindent 2 }}
  {{- include "muster.newPods" . | nindent 2 }}
  {{- if not $kueue }}
  # Unlike a condition, a selector costs other pods no conversion. It cannot ask for one of two labels.
  objectSelector:
    matchExpressions: [{key: muster.sh/queue, operator: Exists}]
  {{- end }}
  matchConditions:
    - name: names-a-queue
      expression: {{ include "muster.hasQueueLabel" . | quote }}
    - name: for-another-scheduler
      expression: "!{{ include "muster.isForMuster" . }} && !{{ include "muster.namesAMuster" . }}"
    {{- if .Values.pool }}
    - name: in-this-pool
      expression: {{ include "muster.labelledPool" . }} == '{{ .Values.pool }}'
    {{- end }}
    - name: not-of-an-admitted-job
      expression: "!{{ include "muster.isAdmitted" . }}"
- name: queue.jobs.muster.sh
  {{- include "muster.webhookCall" (list . "queue") | nindent 2 }}
  rules:
    {{- range include "muster.ownersThat" (list . "suspends") | fromYamlArray }}
    - {apiGroups: [{{ .group | quote }}], apiVersions: ["*"], resources: {{ toJson .resources }}, operations: [CREATE, UPDATE], scope: Namespaced}
    {{- end }}
  matchConditions:
    - name: not-muster
      expression: {{ include "muster.isNotMuster" . }}
    {{- if .Values.pool }}
    # Without a label, its pods may name this pool.
    - name: in-no-other-pool
      expression: {{ include "muster.labelledPool" . }} in ['', '{{ .Values.pool }}']
    {{- end }}
    - name: new-in-a-queue-or-changed-while-it-waits
      expression: >-
        oldObject == null ? {{ include "muster.hasQueueLabel" . }} :
        oldObject.metadata.?labels[?'muster.sh/admission'].orValue('Admitted') != 'Admitted' &&
        object.?spec != oldObject.?spec
{{- if $kueue }}
- name: queue.serving.muster.sh
  {{- include "muster.webhookCall" (list . "queue") | nindent 2 }}
  rules:
    - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets], operations: [CREATE, UPDATE], scope: Namespaced}
    - {apiGroups: [leaderworkerset.x-k8s.io], apiVersions: [v1], resources: [leaderworkersets], operations: [CREATE, UPDATE], scope: Namespaced}
  objectSelector:
    matchExpressions: [{key: kueue.x-k8s.io/queue-name, operator: Exists}]
{{- end }}
{{- end }}
