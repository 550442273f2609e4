{{/*
The webhooks that send Muster the pods which a profile selects. One has a single selector of namespaces
and of pods, so each profile needs its own. They all get the same answer.
*/}}
{{- define "muster.profileWebhooks" -}}
{{- $config := .Values.config | default dict }}
{{- if has "koordinator" ($config.takeOver | default list) }}
# Helm cannot know what the ClusterColocationProfiles will select.
{{ include "muster.profileCall" (list . "koordinator" dict dict) }}
{{- else }}
{{- range $name, $given := $config.profiles }}
{{- $profile := $given | default dict }}
{{- $word := printf "%s-%s" ($name | replace "." "-" | trunc 40) (sha256sum $name | trunc 6) }}
{{- with $profile.namespaces }}
{{- $named := dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" . }}
{{ include "muster.profileCall" (list $ (printf "%s.named" $word) (dict "matchExpressions" (list $named)) $profile.podSelector) }}
{{- end }}
{{- if kindIs "map" $profile.namespaceSelector }}
{{ include "muster.profileCall" (list $ (printf "%s.selected" $word) $profile.namespaceSelector $profile.podSelector) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* Given the root, a name, and the selectors of namespaces and of pods. */}}
{{- define "muster.profileCall" -}}
{{- $root := index . 0 -}}
- name: {{ index . 1 }}.profiles.muster.sh
  {{- include "muster.webhookCall" (list $root "profile") | nindent 2 }}
  # A later webhook may add containers, and a LimitRange then gives its defaults again.
  reinvocationPolicy: IfNeeded
  {{- include "muster.newPods" $root | nindent 2 }}
  namespaceSelector:
    matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ $root.Release.Namespace | quote }}]}
      {{- include "muster.requirements" (index . 2) | indent 6 }}
  objectSelector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: NotIn, values: [muster]}
      - {key: muster.sh/holder, operator: DoesNotExist}
      {{- include "muster.requirements" (index . 3) | indent 6 }}
  matchConditions:
    - name: for-a-scheduler
      expression: "object.spec.?nodeName.orValue('') == ''"
    - name: not-of-a-daemon-set
      expression: "!object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?kind.orValue('') == 'DaemonSet')"
    - name: in-no-other-pool
      expression: >-
        {{ include "muster.namesAMuster" $root }} ?
        object.spec.schedulerName == '{{ include "muster.schedulerName" $root }}' :
        {{ include "muster.labelledPool" $root }} in ['', '{{ $root.Values.pool }}']
{{- end }}

{{/* A label selector as entries of matchExpressions, with bare numbers and truth values as text. */}}
{{- define "muster.requirements" -}}
{{- $selector := . | default dict }}
{{- range $key, $value := $selector.matchLabels }}
- {key: {{ $key | quote }}, operator: In, values: [{{ $value | toJson | trimAll "\"" | quote }}]}
{{- end }}
{{- range $selector.matchExpressions }}
- {key: {{ .key | quote }}, operator: {{ .operator }}, values: [{{ range .values }}{{ toJson . | trimAll "\"" | quote }}, {{ end }}]}
{{- end }}
{{- end }}
