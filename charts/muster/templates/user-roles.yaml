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
  - apiGroups: [muster.sh]
    resources: [podgroups, gangrecords, evictionrecords]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-edit
  labels:
    {{- include "muster.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [muster.sh]
    resources: [podgroups]
    verbs: [create, update, patch, delete, deletecollection]
{{- end }}
