{{/*
The webhooks that label new work with its submitter's name. They leave alone a name that a deputy gives,
and what a controller makes, which has its owner's.
*/}}
{{- define "muster.userWebhooks" -}}
- name: user.pods.muster.sh
  {{- include "muster.webhookCall" (list . "user") | nindent 2 }}
  {{- include "muster.newPods" . | nindent 2 }}
  matchConditions:
    - name: musters-and-lacks-a-name
      expression: >-
        ({{ include "muster.isForMuster" . }} || (!{{ include "muster.namesAMuster" . }} &&
        {{ include "muster.labelledPool" . }} == '{{ .Values.pool }}' &&
        ({{ include "muster.hasQueueLabel" . }} || {{ include "muster.isGated" . }}))) &&
        (object.metadata.?labels[?'muster.sh/user'].hasValue() ? !{{ include "muster.isDeputy" . }} :
        !has(object.metadata.ownerReferences) ||
        ({{ include "muster.isPerson" . }} && !{{ include "muster.isDeputy" . }}))
- name: user.workloads.muster.sh
  {{- include "muster.webhookCall" (list . "user") | nindent 2 }}
  rules:
    {{- range include "muster.owners" . | fromYamlArray }}
    {{- if not .unread }}
    - {apiGroups: [{{ .group | quote }}], apiVersions: ["*"], resources: {{ toJson .resources }}, operations: [CREATE], scope: Namespaced}
    {{- end }}
    {{- end }}
  matchConditions:
    - name: musters
      expression: >-
        {{ include "muster.specText" . }}.contains('"schedulerName":"{{ include "muster.schedulerName" . }}"') ||
        ({{ include "muster.labelledPool" . }} == '{{ .Values.pool }}' && ({{ include "muster.hasQueueLabel" . }} ||
        {{ include "muster.specText" . }}.matches({{ include "muster.templatePattern" . }})))
    - name: lacks-a-name
      expression: >-
        !((object.metadata.?labels[?'muster.sh/user'].hasValue() || has(object.metadata.ownerReferences) ||
        {{ include "muster.specText" . }}.contains('muster.sh/user":')) && {{ include "muster.isDeputy" . }})
{{- end }}
