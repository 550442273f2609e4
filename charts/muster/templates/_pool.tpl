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

{{/* CEL: the pool that the label of `object` names. */}}
{{- define "muster.labelledPool" -}}
object.metadata.?labels[?'muster.sh/pool'].orValue('')
{{- end }}
