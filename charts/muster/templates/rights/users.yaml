{{- if include "muster.installsCRDs" . }}
# Added to the built-in view, edit and admin roles. Only Muster writes records and status.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-view
  labels:
    {{- include "muster.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [muster.sh], resources: [podgroups, gangrecords, evictionrecords], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-edit
  labels:
    {{- include "muster.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [muster.sh], resources: [podgroups], verbs: [create, update, patch, delete, deletecollection]}
---
# For a portal or an operator that makes work for others in only some namespaces. The chart binds it to
# nobody. No such resource is served: the policies and the webhook ask for the right.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-deputy
  labels:
    {{- include "muster.labels" . | nindent 4 }}
rules:
  - {apiGroups: [muster.sh], resources: [users], verbs: [impersonate]}
{{- end }}
{{- if .Values.queries.enabled }}
---
# The way to the port that takes questions. Muster itself checks what each asker may see.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "muster.metadata" (list . "muster-queries") | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [muster-queries], verbs: [get]}
  - {apiGroups: [""], resources: [services/proxy], resourceNames: ["https:muster:queries"], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "muster.metadata" (list . "muster-queries") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-queries}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
{{- end }}
