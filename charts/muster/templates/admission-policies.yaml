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
        [{{ $cards }}, {{ $booking }}, 'muster.sh/booking'].exists(key, key in each.metadata.annotations))
  variables:
    {{- include "muster.bookingVariables" . | nindent 4 }}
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
    {{- include "muster.bookingValidations" . | nindent 4 }}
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-jobs{{ include "muster.suffix" $ }}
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
    - name: someone-else-changes-an-annotation
      expression: >-
        (oldObject == null ? has(object.metadata.annotations) :
        object.metadata.?annotations != oldObject.metadata.?annotations) &&
        ({{ include "muster.isNotMuster" . }})
  variables:
    {{- include "muster.bookingVariables" . | nindent 4 }}
  validations:
    # A suspended job waits, and evicts, as the pods in this annotation would. No admission or quota has
    # seen pods that someone else writes there.
    - expression: >-
        !('muster.sh/suspended' in variables.after) ||
        variables.before[?'muster.sh/suspended'] == variables.after[?'muster.sh/suspended'] ||
        authorizer.group('').resource('pods').subresource('binding').check('create').allowed()
      reason: Forbidden
      message: only Muster may set or change the annotation muster.sh/suspended; leave it out, or remove it
    {{- include "muster.bookingValidations" . | nindent 4 }}
{{- range list "muster-written-annotations" "muster-visible-devices" "muster-jobs" }}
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
