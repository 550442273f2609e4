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

{{- define "muster.agent.clusterMetadata" -}}
name: muster-agent{{ include "muster.suffix" . }}
labels:
  {{- include "muster.agent.labels" . | nindent 2 }}
{{- end }}
