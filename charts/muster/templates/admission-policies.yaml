{{- if .Values.admissionPolicy.enabled }}
{{- $cards := "'muster.sh/gpu-devices', 'muster.sh/gpu-granted', 'muster.sh/gpu-memory-mib', 'muster.sh/gpu-percent'" }}
{{- $booking := "'muster.sh/charged-to', 'muster.sh/protected', 'muster.sh/gang-start'" }}
# These annotations choose a container's cards and limits, and say what its pod was booked as. Muster
# believes them on any pod, and a Binding or a status update can write them too.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-written-annotations{{ include "muster.suffix" $ }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/binding, bindings], operations: [CREATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/*], operations: [UPDATE]}
  matchConditions:
    - name: not-muster
      expression: {{ include "muster.isNotMuster" . }}
    # Ends the evaluation early for nearly every write in the cluster.
    - name: has-or-had-one
      expression: >-
        [object, oldObject].exists(each, each != null && has(each.metadata.annotations) &&
        [{{ $cards }}, {{ $booking }}].exists(key, key in each.metadata.annotations))
  variables:
    - name: before
      expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
    - name: after
      expression: object.metadata.?annotations.orValue({})
    # Every Binding has the booking. It is left to whoever may bind pods, so that a Muster that runs
    # under other credentials can still place whole GPUs.
    - name: guarded
      expression: >-
        request.kind.kind == 'Binding' ? [{{ $cards }}] : [{{ $cards }}, {{ $booking }}]
    - name: changed
      expression: >-
        variables.guarded.filter(key, variables.before[?key] != variables.after[?key])
  validations:
    - expression: size(variables.changed) == 0
      reason: Forbidden
      messageExpression: >-
        'only Muster may set, change or remove the annotation ' + variables.changed.join(' or ') +
        '; leave it out of a new pod, and as it is on a bound one'
    # A pod that names a scheduler in takeOver is its pool's only by this label, and would leave its queue.
    - expression: >-
        oldObject == null || !('muster.sh/charged-to' in variables.before) ||
        oldObject.metadata.?labels[?'muster.sh/pool'].orValue('') == {{ include "muster.labelledPool" . }}
      reason: Forbidden
      message: the label muster.sh/pool of a pod that Muster has bound must stay as it is
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-visible-devices{{ include "muster.suffix" $ }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
      # No other update can change a pod's variables.
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/ephemeralcontainers], operations: [UPDATE]}
  matchConditions:
    - name: for-muster
      expression: {{ include "muster.isForMuster" . }}
  variables:
    # Only new containers, so that a pod from before the policy can still be debugged.
    - name: containers
      expression: >-
        oldObject == null
        ? dyn(object.spec.containers + object.spec.?initContainers.orValue([]))
        : dyn(object.spec.?ephemeralContainers.orValue([]).filter(each,
        !oldObject.spec.?ephemeralContainers.orValue([]).exists(old, old.name == each.name)))
    - name: offenders
      expression: >-
        variables.containers.filter(each, each.?env.orValue([]).exists(entry,
        entry.name == 'NVIDIA_VISIBLE_DEVICES' && (has(entry.valueFrom) || !(entry.?value.orValue('') in ['', 'void'])) &&
        entry.?valueFrom.?fieldRef.?fieldPath.orValue('') != "metadata.annotations['muster.sh/gpu-devices']"))
  validations:
    - expression: size(variables.offenders) == 0
      reason: Forbidden
      messageExpression: >-
        'container "' + variables.offenders[0].name + '" sets NVIDIA_VISIBLE_DEVICES, which would give it' +
        ' cards that are not its own; remove the variable, set it to void, or for a share take it from' +
        " fieldRef metadata.annotations['muster.sh/gpu-devices']"
---
# A suspended job waits, and evicts, as the pods in this annotation would. No admission or quota has
# seen pods that someone else writes there.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-suspended-jobs{{ include "muster.suffix" $ }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      {{- range include "muster.jobKinds" . | fromYamlArray }}
      - apiGroups: {{ toJson .apiGroups }}
        apiVersions: ["*"]
        resources: [{{ range $index, $each := .resources }}{{ if $index }}, {{ end }}{{ $each | quote }}, "{{ $each }}/status"{{ end }}]
        operations: [CREATE, UPDATE]
      {{- end }}
  matchConditions:
    - name: sets-it
      expression: >-
        object.metadata.?annotations[?'muster.sh/suspended'].hasValue() && (oldObject == null ||
        oldObject.metadata.?annotations[?'muster.sh/suspended'] != object.metadata.?annotations[?'muster.sh/suspended'])
  validations:
    # Whoever may bind pods can do more than this already.
    - expression: authorizer.group('').resource('pods').subresource('binding').check('create').allowed()
      reason: Forbidden
      message: only Muster may set or change the annotation muster.sh/suspended; leave it out, or remove it
---
# A booking says that a job or pod is admitted, and a check that it may be. Both count only on the
# object whose UID the booking has, so copies, and what operators hand down, are left alone.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-bookings{{ include "muster.suffix" $ }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status], operations: [UPDATE]}
      {{- range include "muster.jobKinds" . | fromYamlArray }}
      - apiGroups: {{ toJson .apiGroups }}
        apiVersions: ["*"]
        resources: [{{ range $index, $each := .resources }}{{ if $index }}, {{ end }}{{ $each | quote }}, "{{ $each }}/status"{{ end }}]
        operations: [UPDATE]
      {{- end }}
  matchConditions:
    - name: someone-else-changes-a-booked-object
      expression: >-
        {{ include "muster.isNotMuster" . }} &&
        object.metadata.?annotations != oldObject.metadata.?annotations &&
        [object, oldObject].exists(each, each.metadata.?annotations[?'muster.sh/booking'].orValue('')
        .contains(oldObject.metadata.uid))
  variables:
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
    - name: unapproved
      expression: >-
        variables.after.filter(key, key.startsWith('check.muster.sh/') && variables.after[key] != 'Pending' &&
        variables.before[?key] != variables.after[?key] &&
        !authorizer.group('muster.sh').resource('admissionchecks').namespace(request.namespace)
        .name(key.substring(16)).check('approve').allowed())
  validations:
    # Whoever may bind pods can do more than this already.
    - expression: >-
        ['muster.sh/booking', 'muster.sh/worker', 'muster.sh/worker-cluster'].all(key,
        variables.before[?key] == variables.after[?key]) ||
        authorizer.group('').resource('pods').subresource('binding').check('create').allowed()
      reason: Forbidden
      message: only Muster may set, change or remove the annotations muster.sh/booking, muster.sh/worker and muster.sh/worker-cluster; leave them as they are
    - expression: size(variables.unapproved) == 0
      reason: Forbidden
      message: >-
        to set an annotation check.muster.sh/NAME to anything but Pending takes the verb approve on the
        resource admissionchecks of the API group muster.sh, for that NAME
{{- range list "muster-written-annotations" "muster-visible-devices" "muster-suspended-jobs" "muster-bookings" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ . }}{{ include "muster.suffix" $ }}
  labels:
    {{- include "muster.labels" $ | nindent 4 }}
spec:
  policyName: {{ . }}{{ include "muster.suffix" $ }}
  validationActions: [Deny]
{{- end }}
{{- end }}
