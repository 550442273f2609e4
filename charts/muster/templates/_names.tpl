{{/* The names and labels of the chart's objects. */}}

{{/*
What follows a cluster-scoped object's name, so that each pool's release has its own. With a dash,
the pool "view" would take the name of the ClusterRole muster-view.
*/}}
{{- define "muster.suffix" -}}
{{ with .Values.pool }}.{{ . }}{{ end }}
{{- end }}

{{- define "muster.schedulerName" -}}
muster{{ with .Values.pool }}-{{ . }}{{ end }}
{{- end }}

{{/* Not empty if this release has what a cluster needs only once. */}}
{{- define "muster.installsCRDs" -}}
{{- $choice := toString .Values.installCRDs }}
{{- if or (eq $choice "true") (and (ne $choice "false") (not .Values.pool)) }}yes{{ end }}
{{- end }}

{{- define "muster.selector" -}}
app.kubernetes.io/name: muster
app.kubernetes.io/component: scheduler
{{- end }}

{{- define "muster.labels" -}}
{{ include "muster.selector" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Of an object in Muster's namespace, given the root and its name. */}}
{{- define "muster.metadata" -}}
{{- $root := first . -}}
name: {{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "muster.labels" $root | nindent 2 }}
{{- end }}

{{/* The same, of a cluster-scoped object that each release has. */}}
{{- define "muster.clusterMetadata" -}}
{{- $root := first . -}}
name: {{ last . }}{{ include "muster.suffix" $root }}
labels:
  {{- include "muster.labels" $root | nindent 2 }}
{{- end }}

{{- define "muster.agent.selector" -}}
app.kubernetes.io/name: muster
app.kubernetes.io/component: agent
{{- end }}

{{- define "muster.agent.labels" -}}
{{ include "muster.agent.selector" . | fromYaml | mergeOverwrite (include "muster.labels" . | fromYaml) | toYaml }}
{{- end }}

{{- define "muster.agent.metadata" -}}
name: muster-agent
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "muster.agent.labels" . | nindent 2 }}
{{- end }}
