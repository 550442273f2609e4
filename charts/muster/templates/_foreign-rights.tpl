{{/* The ClusterRole's rules for workloads and for other schedulers' objects. */}}
{{- define "muster.foreignRights" -}}
{{- $config := .Values.config | default dict }}
{{- $takeOver := $config.takeOver | default list -}}
# Owners of pods, from which gangs are made. get tells a missing owner from one not yet seen, and
# patch suspends and resumes.
- {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, patch]}
- {apiGroups: [batch], resources: [cronjobs], verbs: [get, list, watch]}
- {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [get, list, watch]}
- {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [get, list, watch, patch]}
- {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [get, list, watch]}
- apiGroups: [kubeflow.org]
  resources: [pytorchjobs, tfjobs, xgboostjobs, jaxjobs, paddlejobs, mpijobs]
  verbs: [get, list, watch, patch]
- {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [get, list, watch, patch]}
- {apiGroups: [ray.io], resources: [rayclusters, rayjobs], verbs: [get, list, watch, patch]}
- {apiGroups: [ray.io], resources: [rayservices], verbs: [get, list, watch]}
- {apiGroups: [sparkoperator.k8s.io], resources: [sparkapplications], verbs: [get, list, watch]}
- {apiGroups: [flink.apache.org], resources: [flinkdeployments], verbs: [get, list, watch]}
- {apiGroups: [argoproj.io], resources: [workflows], verbs: [get, list, watch]}
- {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [get, list, watch]}
{{- range $config.owners }}
- apiGroups: [{{ splitList "/" .apiVersion | first | quote }}]
  resources: [{{ .plural | quote }}]
  verbs: [get, list, watch{{ if .suspend }}, patch{{ end }}]
{{- end }}
# Others' gangs and networks, which a pod of Muster's may name without any takeOver.
- apiGroups: [scheduling.run.ai, scheduling.volcano.sh, scheduling.x-k8s.io, scheduling.sigs.k8s.io]
  resources: [podgroups]
  verbs: [list, watch]
- {apiGroups: [scheduling.k8s.io], resources: [workloads, podgroups], verbs: [list, watch]}
- {apiGroups: [kai.scheduler], resources: [topologies], verbs: [list, watch]}
- {apiGroups: [topology.volcano.sh], resources: [hypernodes], verbs: [list, watch]}
- {apiGroups: [scheduling.koordinator.sh], resources: [clusternetworktopologies], verbs: [list, watch]}
{{- if has "kai" $takeOver }}
# takeOver: kai
- {apiGroups: [scheduling.run.ai], resources: [queues], verbs: [list, watch]}
- {apiGroups: [scheduling.run.ai], resources: [queues/status, podgroups/status], verbs: [patch]}
{{- end }}
{{- if has "volcano" $takeOver }}
# takeOver: volcano. Where a CRD has no status subresource, the status is patched on the object.
- {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [list, watch]}
- {apiGroups: [scheduling.volcano.sh], resources: [queues/status, podgroups, podgroups/status], verbs: [patch]}
{{- end }}
{{- if has "kueue" $takeOver }}
# takeOver: kueue
- apiGroups: [kueue.x-k8s.io]
  resources: [clusterqueues, cohorts, localqueues, resourceflavors, topologies, workloadpriorityclasses]
  verbs: [list, watch]
- {apiGroups: [kueue.x-k8s.io], resources: [clusterqueues/status, localqueues/status], verbs: [patch]}
{{- end }}
{{- if has "koordinator" $takeOver }}
# takeOver: koordinator. Where a CRD has no status subresource, the status is patched on the object.
- {apiGroups: [scheduling.sigs.k8s.io], resources: [elasticquotas], verbs: [list, watch]}
- apiGroups: [scheduling.sigs.k8s.io]
  resources: [elasticquotas, elasticquotas/status, podgroups, podgroups/status]
  verbs: [patch]
- {apiGroups: [scheduling.koordinator.sh], resources: [reservations], verbs: [list, watch]}
- {apiGroups: [scheduling.koordinator.sh], resources: [reservations/status], verbs: [patch]}
{{- end }}
{{- end }}
