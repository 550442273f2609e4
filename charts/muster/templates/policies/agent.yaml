{{- if and .Values.agent.enabled .Values.admissionPolicy.enabled }}
# All agents have one account, so RBAC cannot keep each to its node. A pod's token names the node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "muster.clusterMetadata" (list . "muster-agent") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/status], operations: [UPDATE]}
      - {apiGroups: [muster.sh], apiVersions: ["*"], resources: [nodeusages], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: an-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:muster-agent'
  variables:
    - name: own
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    - name: target
      expression: >-
        request.resource.resource == 'pods' ? dyn(oldObject).spec.?nodeName.orValue('') : request.name
  validations:
    - expression: variables.own != '' && variables.own == variables.target
      reason: Forbidden
      messageExpression: >-
        'an agent may change only what is on its own node, and its token is for ' +
        (variables.own == '' ? 'no node' : 'node ' + variables.own)
---
{{ include "muster.policyBinding" (list . "muster-agent") }}
{{- end }}
