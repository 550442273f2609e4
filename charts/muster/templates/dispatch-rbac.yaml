{{- $config := .Values.config | default dict }}
{{- $workers := ($config.dispatch | default dict).workers | default dict }}
{{- $kinds := list
  (list "batch" "jobs")
  (list "jobset.x-k8s.io" "jobsets")
  (list "kubeflow.org" "pytorchjobs" "tfjobs" "xgboostjobs" "jaxjobs" "paddlejobs" "mpijobs")
  (list "ray.io" "rayclusters" "rayjobs") }}
{{- range $config.owners }}
{{- if and .suspend .managedBy }}
{{- $kinds = append $kinds (list (splitList "/" .apiVersion | first) (toString .plural)) }}
{{- end }}
{{- end -}}
# What a manager needs in this cluster to use it as a worker. The chart binds it to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-remote-manager{{ include "muster.suffix" $ }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
rules:
  {{- range $kinds }}
  - apiGroups: [{{ first . | quote }}]
    resources: {{ rest . | toJson }}
    verbs: [list, watch, create, patch, delete]
  {{- end }}
  # Its UID tells this cluster from any other.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  # Lets a copy start.
  - apiGroups: [muster.sh]
    resources: [admissionchecks]
    resourceNames: [dispatch]
    verbs: [approve]
{{- if $workers }}
---
# A manager gives each job the status of its copy.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-dispatch{{ include "muster.suffix" $ }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
rules:
  {{- range $kinds }}
  - apiGroups: [{{ first . | quote }}]
    resources: [{{ range $index, $each := rest . }}{{ if $index }}, {{ end }}"{{ $each }}/status"{{ end }}]
    verbs: [patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-dispatch{{ include "muster.suffix" $ }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-dispatch{{ include "muster.suffix" $ }}}
subjects:
  - {kind: ServiceAccount, name: muster, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-dispatch
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames:
      {{- range $workers }}
      - {{ .secret | quote }}
      {{- end }}
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: muster-dispatch
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-dispatch}
subjects:
  - {kind: ServiceAccount, name: muster, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
