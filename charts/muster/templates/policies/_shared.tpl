{{/*
What several policies have in common. No write meets more than one policy, since each costs the API
server a conversion of the whole object. Variables are worked out only when a rule reads them.
*/}}

{{/* The annotations that choose a container's cards and limits. */}}
{{- define "muster.cardKeys" -}}
['muster.sh/gpu-devices', 'muster.sh/gpu-granted', 'muster.sh/gpu-memory-mib', 'muster.sh/gpu-percent']
{{- end }}

{{/* Those, and the ones that say what a pod was bound as. Muster believes them on any pod. */}}
{{- define "muster.writtenKeys" -}}
({{ include "muster.cardKeys" . }} + ['muster.sh/charged-to', 'muster.sh/protected', 'muster.sh/gang-start'])
{{- end }}

{{/* Devices are had only through a queue in the request's namespace. */}}
{{- define "muster.isFenced" -}}
{{- $required := .Values.admissionPolicy.requireQueue }}
{{- if $required.enabled -}}
!(request.namespace in {{ append $required.exemptNamespaces .Release.Namespace | toJson }})
{{- else -}}
false
{{- end }}
{{- end }}

{{- define "muster.policyVariables" -}}
- name: isFenced
  expression: {{ include "muster.isFenced" . | quote }}
- name: before
  expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
- name: after
  expression: object.metadata.?annotations.orValue({})
- name: userBefore
  expression: "oldObject == null ? '' : oldObject.metadata.?labels[?'muster.sh/user'].orValue('')"
- name: user
  expression: object.metadata.?labels[?'muster.sh/user'].orValue('')
- name: hasNewOwner
  expression: >-
    object.metadata.?ownerReferences.orValue([]).exists(owner, oldObject == null ||
    !oldObject.metadata.?ownerReferences.orValue([]).exists(old, old.uid == owner.uid))
# These make the writer's name a label's value, as `user_label` does in Python.
- name: words
  expression: >-
    request.userInfo.username.findAll('[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?|[^ -~]+')
    .map(word, word.matches('^[ -~]') ? word : '%x'.format([word])).join('_')
- name: long
  expression: >-
    variables.words.startsWith('system_serviceaccount_')
    ? variables.words.replace('serviceaccount', 'sa', 1) : variables.words
- name: start
  expression: variables.long.find('^system_sa_[^_]+_|^.{31}')
- name: writer
  expression: >-
    size(variables.words) <= 63 ? variables.words :
    size(variables.long) <= 63 ? variables.long :
    size(variables.start) >= 63 ? '' :
    variables.start + variables.long.substring(size(variables.long) + size(variables.start) - 63)
- name: isDeputy
  expression: {{ include "muster.isDeputy" . }}
- name: mayBind
  expression: {{ include "muster.mayBind" . }}
{{- end }}

{{/* The rest of a rule that refuses somebody else's name. */}}
{{- define "muster.foreignNameRefusal" -}}
reason: Forbidden
messageExpression: >-
  'the label muster.sh/user may only be your own, "' + variables.writer +
  '"; correct it or leave it out. To submit for others takes the role muster-deputy'
{{- end }}

{{/* The same for work that would count under its owner's name. */}}
{{- define "muster.ownerRefusal" -}}
reason: Forbidden
messageExpression: >-
  'work that has an owner would count as that of whoever made the owner; remove its ownerReferences, or' +
  ' give it the label muster.sh/user=' + variables.writer
{{- end }}

{{/* Some runtimes give a container the devices that such an annotation names. */}}
{{- define "muster.namesDevices" -}}
variables.after.exists(key, key.contains('cdi.k8s.io/') && variables.after[key].contains('nvidia.com/') && variables.before[?key] != variables.after[?key])
{{- end }}

{{- define "muster.devicesRefusal" -}}
reason: Forbidden
message: >-
  an annotation cdi.k8s.io/NAME would give the pod cards that are not its own; remove it, and request
  nvidia.com/gpu or a share
{{- end }}

{{/*
A booking says that a job or pod is admitted, and a check that it may be. Both count only on the object
whose UID the booking has, so copies, and what operators hand down, are left alone.
*/}}
{{- define "muster.bookingVariable" -}}
- name: isBooked
  expression: >-
    oldObject != null && [variables.before, variables.after].exists(each,
    each[?'muster.sh/booking'].orValue('').contains(oldObject.metadata.uid))
{{- end }}

{{- define "muster.bookingRules" -}}
- expression: >-
    !variables.isBooked || ['muster.sh/booking', 'muster.sh/worker', 'muster.sh/worker-cluster'].all(key,
    variables.before[?key] == variables.after[?key]) || variables.mayBind
  reason: Forbidden
  message: >-
    only Muster may set, change or remove the annotations muster.sh/booking, muster.sh/worker and
    muster.sh/worker-cluster; leave them as they are
- expression: >-
    !variables.isBooked || variables.after.all(key, !key.startsWith('check.muster.sh/') ||
    variables.after[key] == 'Pending' || variables.before[?key] == variables.after[?key] ||
    authorizer.group('muster.sh').resource('admissionchecks').namespace(request.namespace)
    .name(key.substring(16)).check('approve').allowed())
  reason: Forbidden
  message: >-
    to set an annotation check.muster.sh/NAME to anything but Pending takes the verb approve on the
    resource admissionchecks of the API group muster.sh, for that NAME
{{- end }}

{{/* It needs the variable `forged`, a list of annotations. */}}
{{- define "muster.writtenRule" -}}
- expression: size(variables.forged) == 0
  reason: Forbidden
  messageExpression: >-
    'only Muster may set, change or remove the annotation ' + variables.forged.join(' or ') +
    '; leave it out of a new pod, and as it is on a bound one'
{{- end }}
