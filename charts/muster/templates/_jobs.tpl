{{/* A list of the kinds that Muster can suspend, each with its apiGroups and resources. */}}
{{- define "muster.jobKinds" -}}
{{- range include "muster.foreignRights" . | fromYamlArray }}
{{- if and (has "get" .verbs) (has "patch" .verbs) }}
- {apiGroups: {{ toJson .apiGroups }}, resources: {{ toJson .resources }}}
{{- end }}
{{- end }}
{{- end }}

{{/* CEL: whether `object` carries a label that makes it Muster's to admit. */}}
{{- define "muster.hasQueueLabel" -}}
{{- if has "kueue" ((.Values.config | default dict).takeOver | default list) -}}
['muster.sh/queue', 'kueue.x-k8s.io/queue-name'].exists(key, object.metadata.?labels[?key].hasValue())
{{- else -}}
object.metadata.?labels[?'muster.sh/queue'].hasValue()
{{- end }}
{{- end }}

{{/*
CEL: whether someone else than a Muster makes the request. Anyone can make a ServiceAccount of that
name in a namespace of their own, so another pool's must also have the right to bind any pod.
*/}}
{{- define "muster.isNotMuster" -}}
request.userInfo.?username.orValue('') != 'system:serviceaccount:{{ .Release.Namespace }}:muster' && !(request.userInfo.?username.orValue('').matches('^system:serviceaccount:[^:]+:muster$') && authorizer.group('').resource('pods').subresource('binding').check('create').allowed())
{{- end }}
