{{- if .Values.admissionPolicy.enabled }}
{{- $required := .Values.admissionPolicy.requireQueue }}
# What a pod may say as it is created, and an ephemeral container as it is added.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "muster.clusterMetadata" (list . "muster-new-pods") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
      # No other update can change a pod's variables.
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/ephemeralcontainers], operations: [UPDATE]}
  matchConditions:
    - name: concerns-muster
      expression: >-
        {{ include "muster.isForMuster" . }} || {{ include "muster.isFenced" . }} || {{ include "muster.isGated" . }} ||
        object.metadata.?annotations.orValue({}).exists(key, key.startsWith('muster.sh/'))
  variables:
    {{- include "muster.policyVariables" . | nindent 4 }}
    - name: isNew
      expression: oldObject == null
    - name: isForMuster
      expression: {{ include "muster.isForMuster" . }}
    - name: isGated
      expression: {{ include "muster.isGated" . }}
    # Muster reads the user of no other pod.
    - name: hasUser
      expression: variables.isNew && (variables.isForMuster || variables.isGated)
    - name: forged
      expression: >-
        {{ include "muster.writtenKeys" . }}.filter(key, variables.isNew && key in variables.after)
    # Only new containers, so that a pod from before the policy can still be debugged.
    - name: containers
      expression: >-
        variables.isNew
        ? dyn(object.spec.containers + object.spec.?initContainers.orValue([]))
        : dyn(object.spec.?ephemeralContainers.orValue([]).filter(each,
        !oldObject.spec.?ephemeralContainers.orValue([]).exists(old, old.name == each.name)))
    - name: choosers
      expression: >-
        variables.containers.filter(each, each.?env.orValue([]).exists(entry,
        entry.name == 'NVIDIA_VISIBLE_DEVICES' && (has(entry.valueFrom) || !(entry.?value.orValue('') in ['', 'void'])) &&
        entry.?valueFrom.?fieldRef.?fieldPath.orValue('') != "metadata.annotations['muster.sh/gpu-devices']"))
  validations:
    {{- include "muster.writtenRule" . | nindent 4 }}
    - expression: "!(variables.isForMuster || variables.isFenced) || size(variables.choosers) == 0"
      reason: Forbidden
      messageExpression: >-
        'container "' + variables.choosers[0].name + '" sets NVIDIA_VISIBLE_DEVICES, which would give it' +
        ' cards that are not its own; remove the variable, set it to void, or for a share take it from' +
        " fieldRef metadata.annotations['muster.sh/gpu-devices']"
    - expression: >-
        !(variables.isForMuster || variables.isFenced) || !{{ include "muster.namesDevices" . }}
      {{- include "muster.devicesRefusal" . | nindent 6 }}
    # A kubelet makes the mirrors of its static pods.
    - expression: >-
        !(variables.isNew && variables.isForMuster && has(object.spec.nodeName)) ||
        'system:nodes' in request.userInfo.?groups.orValue([]) || variables.mayBind
      reason: Forbidden
      message: >-
        a pod for Muster cannot have a nodeName, with which it would pass by its queue; ask for the node
        with a nodeSelector on kubernetes.io/hostname
    - expression: "!(variables.isNew && 'muster.sh/admitted' in variables.after) || variables.isDeputy"
      reason: Forbidden
      message: >-
        only a job's controller may give a pod the annotation muster.sh/admitted; leave it out. A
        controller that works in only some namespaces needs the role muster-deputy
    - expression: >-
        !variables.hasUser || variables.user == '' || variables.user == variables.writer || variables.isDeputy
      {{- include "muster.foreignNameRefusal" . | nindent 6 }}
    - expression: >-
        !(variables.hasUser && {{ include "muster.isPerson" . }} && variables.hasNewOwner) ||
        variables.user == variables.writer || variables.isDeputy
      {{- include "muster.ownerRefusal" . | nindent 6 }}
    {{- if $required.enabled }}
    # An extended resource always has a limit, and the API server has made a zero read "0".
    - expression: >-
        !(variables.isNew && variables.isFenced) || variables.isGated || {{ include "muster.isAdmitted" . }} ||
        (!has(object.spec.nodeName) && ({{ include "muster.namesAMuster" . }} || variables.isForMuster)) ||
        !(has(object.spec.resourceClaims) || variables.containers.exists(each,
        each.?resources.?limits.orValue({}).exists(name, each.resources.limits[name] != '0' &&
        {{ toJson $required.resources }}.exists(prefix, name.startsWith(prefix))))) || variables.mayBind
      reason: Forbidden
      message: >-
        in this cluster a pod gets devices only through a queue; give it schedulerName
        {{ include "muster.schedulerName" . }}, or give it or its job the label muster.sh/queue
    {{- end }}
---
{{ include "muster.policyBinding" (list . "muster-new-pods") }}
{{- end }}
