{{/* Gives the Role of a name to a ServiceAccount. Given the root, that name and the account's. */}}
{{- define "muster.roleBinding" -}}
{{- $root := index . 0 -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "muster.metadata" (initial .) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ index . 1 }}}
subjects:
  - {kind: ServiceAccount, name: {{ index . 2 }}, namespace: {{ $root.Release.Namespace | quote }}}
{{- end }}

{{/* The same for a ClusterRole. */}}
{{- define "muster.clusterRoleBinding" -}}
{{- $root := index . 0 -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "muster.clusterMetadata" (initial .) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ index . 1 }}{{ include "muster.suffix" $root }}}
subjects:
  - {kind: ServiceAccount, name: {{ index . 2 }}, namespace: {{ $root.Release.Namespace | quote }}}
{{- end }}

{{/* Puts a policy in force. Given the root and the policy's name. */}}
{{- define "muster.policyBinding" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "muster.clusterMetadata" . | nindent 2 }}
spec:
  policyName: {{ last . }}{{ include "muster.suffix" (first .) }}
  validationActions: [Deny]
{{- end }}
