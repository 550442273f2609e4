{{- if .Values.agent.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "muster.agent.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "muster.clusterMetadata" (list . "muster-agent") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  # An evicted pod is first marked as disrupted.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [muster.sh], resources: [nodeusages], verbs: [get, create, patch]}
---
{{ include "muster.clusterRoleBinding" (list . "muster-agent" "muster-agent") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "muster.metadata" (list . "muster-agent") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [muster], verbs: [list, watch]}
---
{{ include "muster.roleBinding" (list . "muster-agent" "muster-agent") }}
{{- end }}
