{{- /* Each group of rules comes with the value or setting whose feature uses it. docs/security.md lists them. */}}
{{- $config := .Values.config | default dict }}
{{- $features := .Values.features }}
{{- $takeOver := $config.takeOver | default list }}
{{- $workers := ($config.dispatch).workers }}
{{- $ownCertificate := and .Values.webhook.enabled (not .Values.webhook.certManager.enabled) }}
{{- $provisions := ($config.admission).provisioning }}
{{- range $config.flavors }}{{ $provisions = or $provisions (. | default dict).provisioning }}{{ end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "muster.metadata" (list . "muster") | nindent 2 }}
{{- if $features.shares }}
---
# For holder pods. It has no rights.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "muster.metadata" (list . "muster-holder") | nindent 2 }}
automountServiceAccountToken: false
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "muster.clusterMetadata" (list . "muster") | nindent 2 }}
rules:
  # Its view of the cluster.
  - {apiGroups: [""], resources: [nodes, namespaces, pods, persistentvolumes, persistentvolumeclaims], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices, deviceclasses, resourceclaims, devicetaintrules]
    verbs: [list, watch]
  - {apiGroups: [topology.node.k8s.io], resources: [noderesourcetopologies], verbs: [list, watch]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [list, watch]}
  - apiGroups: [muster.sh]
    resources: [queues, podgroups, reservations, nodeusages, gangrecords, evictionrecords, usagerecords]
    verbs: [list, watch]
  - {apiGroups: [muster.sh], resources: [usagedays], verbs: [get, list]}
  # Owners of pods. get tells a missing owner from one not yet seen.
  {{- range include "muster.owners" . | fromYamlArray }}
  {{- if not .unread }}
  - {apiGroups: [{{ .group | quote }}], resources: {{ toJson .resources }}, verbs: [get, list, watch]}
  {{- end }}
  {{- end }}
  # Scheduling. get settles a bind whose reply was lost, and delete evicts.
  - {apiGroups: [""], resources: [pods], verbs: [get, delete]}
  - {apiGroups: [""], resources: [pods/binding, events], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [muster.sh], resources: [queues/status, podgroups/status, reservations/status], verbs: [patch]}
  - {apiGroups: [muster.sh], resources: [gangrecords], verbs: [create, patch, delete]}
  - {apiGroups: [muster.sh], resources: [evictionrecords], verbs: [create, delete]}
  {{- if or $features.admission (ne (toString ($config.evictions).suspend) "false") }}
  # Suspending and resuming.
  {{- range include "muster.ownersThat" (list . "suspends") | fromYamlArray }}
  - {apiGroups: [{{ .group | quote }}], resources: {{ toJson .resources }}, verbs: [patch]}
  {{- end }}
  {{- end }}
  {{- if $features.admission }}
  # Lifting a gate, and clearing a Job's startTime, without which its template cannot be restored.
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  - {apiGroups: [batch], resources: [jobs/status], verbs: [patch]}
  {{- if $provisions }}
  # Asking an autoscaler for a job's nodes.
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [create, patch, delete]}
  - {apiGroups: [""], resources: [podtemplates], verbs: [create, patch]}
  {{- end }}
  {{- else if or $workers $provisions (has "kueue" $takeOver) }}
  {{- fail "config.dispatch, provisioning and takeOver: [kueue] all admit jobs; set features.admission to true" }}
  {{- end }}
  {{- if $workers }}
  # A manager gives each job the status of its copy.
  {{- range include "muster.ownersThat" (list . "dispatches") | fromYamlArray }}
  - {apiGroups: [{{ .group | quote }}], resources: {{ include "muster.statuses" . }}, verbs: [patch]}
  {{- end }}
  {{- end }}
  {{- if $features.volumes }}
  # Giving a volume to a claim, or asking for a claim to be provisioned on a node.
  - {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [patch]}
  {{- end }}
  {{- if $features.devices }}
  # A claim gets a finalizer, which some take only if they are read and written whole, and then its
  # devices and its pods in its status. From Kubernetes 1.36, that also takes the right to `binding`.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, update, patch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [patch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/binding], verbs: [update, patch]}
  {{- end }}
  {{- if ($config.fairShare).strength | float64 }}
  # The record is created by applying it, which lets create be limited by name too.
  - apiGroups: [muster.sh]
    resources: [usagerecords]
    resourceNames: [history{{ with .Values.pool }}-{{ . }}{{ end }}]
    verbs: [create, patch]
  {{- end }}
  {{- if ne (toString ($config.usage).enabled) "false" }}
  - {apiGroups: [muster.sh], resources: [usagedays], verbs: [create, update, deletecollection]}
  {{- end }}
  {{- if .Values.queries.enabled }}
  # These two tell who puts a question, and what they may see.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  {{- end }}
  {{- if eq (toString ($config.load).source) "metrics" }}
  - {apiGroups: [metrics.k8s.io], resources: [nodes, pods], verbs: [list]}
  {{- end }}
  {{- if or .Values.agent.enabled (eq (toString ($config.overcommit).enabled) "true") }}
  # Publishing batch resources, and withdrawing them once overcommit is off.
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  {{- end }}
  {{- if $ownCertificate }}
  # patch publishes the webhook's certificate.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [muster{{ include "muster.suffix" . }}]
    verbs: [list, watch, patch]
  {{- end }}
  {{- if $features.dialects }}
  # Other systems' gangs and networks, which a pod of Muster's may name without any takeOver.
  - apiGroups: [scheduling.run.ai, scheduling.volcano.sh, scheduling.x-k8s.io, scheduling.sigs.k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  - {apiGroups: [scheduling.k8s.io], resources: [workloads, podgroups], verbs: [list, watch]}
  - {apiGroups: [kai.scheduler], resources: [topologies], verbs: [list, watch]}
  - {apiGroups: [topology.volcano.sh], resources: [hypernodes], verbs: [list, watch]}
  - {apiGroups: [scheduling.koordinator.sh], resources: [clusternetworktopologies], verbs: [list, watch]}
  {{- else if without $takeOver "kueue" }}
  {{- fail "config.takeOver reads other systems' groups; set features.dialects to true" }}
  {{- end }}
  {{- if has "kai" $takeOver }}
  - {apiGroups: [scheduling.run.ai], resources: [queues], verbs: [list, watch]}
  - {apiGroups: [scheduling.run.ai], resources: [queues/status, podgroups/status], verbs: [patch]}
  {{- end }}
  {{- if has "volcano" $takeOver }}
  # Where a CRD has no status subresource, the status is patched on the object.
  - {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [list, watch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [queues/status, podgroups, podgroups/status], verbs: [patch]}
  {{- end }}
  {{- if has "kueue" $takeOver }}
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues, cohorts, localqueues, resourceflavors, topologies, workloadpriorityclasses]
    verbs: [list, watch]
  - {apiGroups: [kueue.x-k8s.io], resources: [clusterqueues/status, localqueues/status], verbs: [patch]}
  {{- end }}
  {{- if has "koordinator" $takeOver }}
  - {apiGroups: [scheduling.sigs.k8s.io], resources: [elasticquotas], verbs: [list, watch]}
  - apiGroups: [scheduling.sigs.k8s.io]
    resources: [elasticquotas, elasticquotas/status, podgroups, podgroups/status]
    verbs: [patch]
  - {apiGroups: [scheduling.koordinator.sh], resources: [reservations], verbs: [list, watch]}
  - {apiGroups: [scheduling.koordinator.sh], resources: [reservations/status], verbs: [patch]}
  {{- if .Values.webhook.enabled }}
  - {apiGroups: [config.koordinator.sh], resources: [clustercolocationprofiles], verbs: [list, watch]}
  {{- end }}
  {{- end }}
---
{{ include "muster.clusterRoleBinding" (list . "muster" "muster") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "muster.metadata" (list . "muster") | nindent 2 }}
rules:
  # patch keeps a copy of the last good settings in an annotation.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [muster], verbs: [list, watch, patch]}
  # A lease that has been deleted is made again with a PUT, which lets create be limited by name too.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [muster{{ if .Values.queries.enabled }}, muster-queries{{ end }}]
    verbs: [get, create, update]
  {{- if $features.shares }}
  # Holder pods.
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  {{- end }}
  {{- if $ownCertificate }}
  # Created by applying it, like the usage record.
  - {apiGroups: [""], resources: [secrets], resourceNames: [muster-webhook], verbs: [list, watch, create, patch]}
  {{- end }}
  {{- if and .Values.webhook.enabled (has "koordinator" $takeOver) }}
  # A dry run, which tries a profile's patch.
  - {apiGroups: [""], resources: [podtemplates], verbs: [create]}
  {{- end }}
  {{- with $workers }}
  # The workers' kubeconfigs.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames:
      {{- range . }}
      - {{ .secret | quote }}
      {{- end }}
    verbs: [list, watch]
  {{- end }}
---
{{ include "muster.roleBinding" (list . "muster" "muster") }}
