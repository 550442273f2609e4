{{/* The CEL expressions that webhooks and policies share. Each is one line, and is given the root. */}}

{{/* Whose a pod is */}}

{{- define "muster.labelledPool" -}}
object.metadata.?labels[?'muster.sh/pool'].orValue('')
{{- end }}

{{/* The scheduler names of the systems in takeOver, as a list. */}}
{{- define "muster.takenOverNames" -}}
{{- $schedulers := dict "kai" "'kai-scheduler'" "volcano" "'volcano'" "koordinator" "'koord-scheduler'" }}
{{- $names := list }}
{{- range without ((.Values.config).takeOver | default list) "kueue" }}
{{- $names = append $names (get $schedulers .) }}
{{- end -}}
[{{ join ", " $names }}]
{{- end }}

{{/* It names a scheduler that is taken over, so only its label says which pool's it is. */}}
{{- define "muster.namesTakenOver" -}}
object.spec.?schedulerName.orValue('') in {{ include "muster.takenOverNames" . }}
{{- end }}

{{/* It names the Muster of any pool. */}}
{{- define "muster.namesAMuster" -}}
object.spec.?schedulerName.orValue('').matches('^muster(-.+)?$')
{{- end }}

{{/* This Muster binds it. */}}
{{- define "muster.isForMuster" -}}
(object.spec.?schedulerName.orValue('') == '{{ include "muster.schedulerName" . }}'
{{- if ne (include "muster.takenOverNames" .) "[]" }} || ({{ include "muster.namesTakenOver" . }} && {{ include "muster.labelledPool" . }} == '{{ .Values.pool }}'){{ end -}}
)
{{- end }}

{{/* The scheduling gates that Muster lifts, as a list. */}}
{{- define "muster.gates" -}}
['muster.sh/admission'{{ if has "kueue" (.Values.config).takeOver }}, 'kueue.x-k8s.io/admission', 'kueue.x-k8s.io/topology'{{ end }}]
{{- end }}

{{- define "muster.isGated" -}}
object.spec.?schedulingGates.orValue([]).exists(gate, gate.?name.orValue('') in {{ include "muster.gates" . }})
{{- end }}

{{/* It is a pod of an admitted job. An empty annotation ties it to none. */}}
{{- define "muster.isAdmitted" -}}
(object.metadata.?annotations[?'muster.sh/admitted'].orValue('') != '')
{{- end }}

{{/* The labels that make a job or pod Muster's to admit, as a list. */}}
{{- define "muster.queueLabels" -}}
['muster.sh/queue'{{ if has "kueue" (.Values.config).takeOver }}, 'kueue.x-k8s.io/queue-name'{{ end }}]
{{- end }}

{{- define "muster.hasQueueLabel" -}}
{{ include "muster.queueLabels" . }}.exists(key, object.metadata.?labels[?key].hasValue())
{{- end }}

{{/* Whose an owner of pods is */}}

{{/*
Its spec as text, in which an entry reads "key":"value". That finds a key in every pod template,
wherever a kind keeps those. Quotes within a value are escaped, so a script's text is no entry.
*/}}
{{- define "muster.specText" -}}
'%s'.format([object.?spec.orValue({})])
{{- end }}

{{/* A pattern for that text: it has pods that this Muster binds, or that name a queue. */}}
{{- define "muster.templatePattern" -}}
{{- $names := include "muster.takenOverNames" . | fromYamlArray }}
{{- $names = prepend $names (include "muster.schedulerName" .) -}}
'"schedulerName":"({{ join "|" $names }})"|"({{ include "muster.queueLabels" . | fromYamlArray | join "|" }})":'
{{- end }}

{{/* Who makes the request */}}

{{/* Whoever may bind any pod can do more than all that the policies keep from users. */}}
{{- define "muster.mayBind" -}}
authorizer.group('').resource('pods').subresource('binding').check('create').allowed()
{{- end }}

{{/* Anyone can make a ServiceAccount named muster, so another pool's must also have the right to bind. */}}
{{- define "muster.isNotMuster" -}}
request.userInfo.?username.orValue('') != 'system:serviceaccount:{{ .Release.Namespace }}:muster' && !(request.userInfo.?username.orValue('').matches('^system:serviceaccount:[^:]+:muster$') && {{ include "muster.mayBind" . }})
{{- end }}

{{/*
A deputy makes objects for others, as a controller does. Whoever may create this kind in every namespace
can act as any ServiceAccount already. The role muster-deputy is for those who work in fewer.
*/}}
{{- define "muster.isDeputy" -}}
(authorizer.group(request.resource.group).resource(request.resource.resource).check('create').allowed() || authorizer.group('muster.sh').resource('users').namespace(request.namespace).check('impersonate').allowed())
{{- end }}

{{/* Neither a ServiceAccount nor a part of Kubernetes. */}}
{{- define "muster.isPerson" -}}
!request.userInfo.?username.orValue('').startsWith('system:')
{{- end }}
