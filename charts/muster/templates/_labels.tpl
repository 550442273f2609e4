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

{{- define "muster.metadata" -}}
name: muster
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "muster.labels" . | nindent 2 }}
{{- end }}
