{{- if .Values.admissionPolicy.enabled }}
# What may change on a pod. A Binding and an update of the status can write its metadata too.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "muster.clusterMetadata" (list . "muster-pod-edits") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status], operations: [UPDATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/binding, bindings], operations: [CREATE]}
  matchConditions:
    # This ends the evaluation for every kubelet's report and every scheduler's Binding.
    - name: someone-else-changes-what-muster-reads
      expression: >-
        (oldObject == null
        ? {{ include "muster.cardKeys" . }}.exists(key, object.metadata.?annotations[?key].hasValue())
        : object.metadata.?annotations != oldObject.metadata.?annotations ||
        object.metadata.?labels != oldObject.metadata.?labels ||
        object.metadata.?ownerReferences != oldObject.metadata.?ownerReferences ||
        object.spec.?schedulingGates != oldObject.spec.?schedulingGates) &&
        {{ include "muster.isNotMuster" . }}
  variables:
    {{- include "muster.policyVariables" . | nindent 4 }}
    {{- include "muster.bookingVariable" . | nindent 4 }}
    - name: isPod
      expression: oldObject != null
    - name: isForMuster
      expression: variables.isPod && {{ include "muster.isForMuster" . }}
    # Muster reads the user of no other pod.
    - name: hasUser
      expression: >-
        variables.isForMuster || variables.isBooked || (variables.isPod && {{ include "muster.isGated" . }})
    # What a pod is bound as is left to whoever may bind it, so that a Muster that runs under other
    # credentials can still place whole GPUs.
    - name: forged
      expression: >-
        (variables.isPod ? {{ include "muster.writtenKeys" . }} : {{ include "muster.cardKeys" . }})
        .filter(key, variables.before[?key] != variables.after[?key])
  validations:
    {{- include "muster.writtenRule" . | nindent 4 }}
    - expression: >-
        !(variables.isForMuster || variables.isFenced) || !{{ include "muster.namesDevices" . }}
      {{- include "muster.devicesRefusal" . | nindent 6 }}
    # Going to another pool, it would leave its queue. Coming from one, it has met no webhook or policy of this one's.
    - expression: >-
        !variables.isPod ||
        oldObject.metadata.?labels[?'muster.sh/pool'].orValue('') == {{ include "muster.labelledPool" . }} ||
        !('muster.sh/charged-to' in variables.before || {{ include "muster.namesTakenOver" . }})
      reason: Forbidden
      message: >-
        the label muster.sh/pool must stay as it is on a pod that Muster has bound, or that names a
        scheduler which it has taken over; create the pod again
    {{- include "muster.bookingRules" . | nindent 4 }}
    - expression: variables.before[?'muster.sh/admitted'] == variables.after[?'muster.sh/admitted'] || variables.mayBind
      reason: Forbidden
      message: the annotation muster.sh/admitted charges a pod to its job's queue; leave it as it is
    - expression: >-
        !variables.isPod || oldObject.spec.?schedulingGates.orValue([]).all(gate,
        !(gate.name in {{ include "muster.gates" . }}) || gate in object.spec.?schedulingGates.orValue([])) ||
        variables.mayBind
      reason: Forbidden
      message: only Muster may lift its scheduling gate, which it does when the pod has its turn
    - expression: >-
        variables.user == variables.userBefore || !variables.hasUser ||
        (variables.userBefore == '' && variables.user == variables.writer) || variables.isDeputy
      reason: Forbidden
      messageExpression: >-
        'the label muster.sh/user of a pod must stay as it is; if it has none, you may add your own, "' +
        variables.writer + '"'
    - expression: >-
        !(variables.hasNewOwner && {{ include "muster.isPerson" . }} && variables.hasUser) ||
        variables.user == variables.writer || variables.isDeputy
      {{- include "muster.ownerRefusal" . | nindent 6 }}
---
{{ include "muster.policyBinding" (list . "muster-pod-edits") }}
{{- end }}
