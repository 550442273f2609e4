{{- if .Values.agent.enabled }}
{{- $name := printf "muster-agent%s" (include "muster.suffix" .) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "muster.agent.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "muster.agent.clusterMetadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, delete]
  # To mark an evicted pod as disrupted.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [muster.sh]
    resources: [nodeusages]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "muster.agent.clusterMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: muster-agent, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "muster.agent.metadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [muster]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "muster.agent.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-agent}
subjects:
  - {kind: ServiceAccount, name: muster-agent, namespace: {{ .Release.Namespace | quote }}}
{{- if .Values.admissionPolicy.enabled }}
---
# All agents have one account, so RBAC cannot keep each to its node. A pod's token names the node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "muster.agent.clusterMetadata" . | nindent 2 }}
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "muster.agent.clusterMetadata" . | nindent 2 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
