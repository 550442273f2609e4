{{- $ownCertificate := and .Values.webhook.enabled (not .Values.webhook.certManager.enabled) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "muster.metadata" . | nindent 2 }}
---
# For holder pods. It has no rights.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: muster-holder
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster{{ include "muster.suffix" $ }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes, namespaces]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # patch gives a volume to a claim, or asks for a claim to be provisioned on a node.
  - apiGroups: [""]
    resources: [persistentvolumes, persistentvolumeclaims]
    verbs: [list, watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices, deviceclasses, resourceclaims, devicetaintrules]
    verbs: [list, watch]
  # A claim gets a finalizer, and then its devices and its pods in its status.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceclaims/status]
    verbs: [patch]
  # Some claims take the finalizer only if they are read and written whole.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, update]
  # From Kubernetes 1.36, writing those parts of the status also takes this right.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/binding]
    verbs: [update, patch]
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [list, watch]
  # get settles a bind whose reply was lost; delete evicts; patch lifts a scheduling gate.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete, patch]
  # A Job's template can be restored only once its startTime is cleared.
  - apiGroups: [batch]
    resources: [jobs/status]
    verbs: [patch]
  # These two ask an autoscaler for a job's nodes.
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [pods/binding, events]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [muster.sh]
    resources: [queues, podgroups, reservations, nodeusages]
    verbs: [list, watch]
  - apiGroups: [muster.sh]
    resources: [queues/status, podgroups/status, reservations/status]
    verbs: [patch]
  - apiGroups: [muster.sh]
    resources: [gangrecords]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [muster.sh]
    resources: [evictionrecords]
    verbs: [list, watch, create, delete]
  - apiGroups: [muster.sh]
    resources: [usagerecords]
    verbs: [list, watch]
  # The record is created by applying it, which lets create be limited by name too.
  - apiGroups: [muster.sh]
    resources: [usagerecords]
    resourceNames: [history{{ with .Values.pool }}-{{ . }}{{ end }}]
    verbs: [create, patch]
  - apiGroups: [muster.sh]
    resources: [usagedays]
    verbs: [get, list, create, update, deletecollection]
  {{- if .Values.queries.enabled }}
  # These two tell who puts a question, and what they may see.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- end }}
  {{- $config := .Values.config | default dict }}
  {{- if eq (($config.load | default dict).source | default "") "metrics" }}
  - apiGroups: [metrics.k8s.io]
    resources: [nodes, pods]
    verbs: [list]
  {{- end }}
  {{- if or .Values.agent.enabled (eq (toString ($config.overcommit | default dict).enabled) "true") }}
  # Publishes batch resources, and withdraws them once overcommit is off.
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  {{- end }}
  {{- include "muster.foreignRights" . | nindent 2 }}
  {{- if $ownCertificate }}
  # patch publishes the webhook's certificate.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [muster{{ include "muster.suffix" $ }}]
    verbs: [list, watch, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster{{ include "muster.suffix" $ }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster{{ include "muster.suffix" $ }}}
subjects:
  - {kind: ServiceAccount, name: muster, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "muster.metadata" . | nindent 2 }}
rules:
  # Holder pods.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
  # patch keeps a copy of the last good settings in an annotation.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [muster]
    verbs: [list, watch, patch]
  # A lease is created with a PUT, which lets create be limited by name too.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [muster{{ if .Values.queries.enabled }}, muster-queries{{ end }}]
    verbs: [get, create, update]
  {{- if $ownCertificate }}
  # Created by applying it, like the usage record.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [muster-webhook]
    verbs: [list, watch, create, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "muster.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster}
subjects:
  - {kind: ServiceAccount, name: muster, namespace: {{ .Release.Namespace | quote }}}
