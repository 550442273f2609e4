{{/*
The kinds that own pods, as a list from which rights, webhooks and policies are made. A test compares
it with the engine's table.

  suspends    Muster can suspend and resume it
  dispatches  it can run in another cluster
  unread      Muster does not read it, but its controller copies a user's template into pods
*/}}
{{- define "muster.owners" -}}
- {group: batch, resources: [jobs], suspends: true, dispatches: true}
- {group: batch, resources: [cronjobs]}
- {group: apps, resources: [deployments, replicasets, statefulsets]}
- {group: apps, resources: [daemonsets], unread: true}
- {group: "", resources: [replicationcontrollers], unread: true}
{{- $unread := not .Values.features.operators }}
- {group: jobset.x-k8s.io, resources: [jobsets], suspends: true, dispatches: true, unread: {{ $unread }}}
- {group: leaderworkerset.x-k8s.io, resources: [leaderworkersets], unread: {{ $unread }}}
- group: kubeflow.org
  resources: [pytorchjobs, tfjobs, xgboostjobs, jaxjobs, paddlejobs, mpijobs]
  suspends: true
  dispatches: true
  unread: {{ $unread }}
- {group: trainer.kubeflow.org, resources: [trainjobs], suspends: true, unread: {{ $unread }}}
- {group: ray.io, resources: [rayclusters, rayjobs], suspends: true, dispatches: true, unread: {{ $unread }}}
- {group: ray.io, resources: [rayservices], unread: {{ $unread }}}
- {group: sparkoperator.k8s.io, resources: [sparkapplications], unread: {{ $unread }}}
- {group: flink.apache.org, resources: [flinkdeployments], unread: {{ $unread }}}
- {group: argoproj.io, resources: [workflows], unread: {{ $unread }}}
- {group: batch.volcano.sh, resources: [jobs], unread: {{ $unread }}}
{{- range (.Values.config).owners }}
- group: {{ splitList "/" .apiVersion | first | quote }}
  resources: [{{ .plural | quote }}]
  suspends: {{ not (empty .suspend) }}
  dispatches: {{ not (or (empty .suspend) (empty .managedBy)) }}
{{- end }}
{{- end }}

{{/* Those that Muster reads and that have a trait, given the root and the trait. */}}
{{- define "muster.ownersThat" -}}
{{- $trait := last . }}
{{- range include "muster.owners" (first .) | fromYamlArray }}
{{- if and (get . $trait) (not .unread) }}
- {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{/* The status subresources of one entry, as a list. */}}
{{- define "muster.statuses" -}}
[{{ range $index, $each := .resources }}{{ if $index }}, {{ end }}"{{ $each }}/status"{{ end }}]
{{- end }}
