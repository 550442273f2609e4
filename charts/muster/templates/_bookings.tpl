{{/*
A booking says that a job or pod is admitted, and a check that it may be. Both count only on the object
whose UID the booking has, so copies, and what operators hand down, are left alone.

These are part of the policy for pods and of that for jobs, since each further policy costs the API server
a conversion of the whole object at every write.
*/}}
{{- define "muster.bookingVariables" -}}
- name: before
  expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
- name: after
  expression: object.metadata.?annotations.orValue({})
- name: isBooked
  expression: >-
    oldObject != null && [variables.before, variables.after].exists(each,
    each[?'muster.sh/booking'].orValue('').contains(oldObject.metadata.uid))
{{- end }}

{{- define "muster.bookingValidations" -}}
# Whoever may bind pods can do more than this already.
- expression: >-
    !variables.isBooked || ['muster.sh/booking', 'muster.sh/worker', 'muster.sh/worker-cluster'].all(key,
    variables.before[?key] == variables.after[?key]) ||
    authorizer.group('').resource('pods').subresource('binding').check('create').allowed()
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
