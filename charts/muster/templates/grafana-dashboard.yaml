{{- $dashboard := .Values.grafanaDashboard | default dict }}
{{- if $dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: muster-dashboard{{ include "muster.suffix" . }}
  namespace: {{ $dashboard.namespace | default .Release.Namespace | quote }}
  labels:
    {{- include "muster.labels" . | fromYaml | mergeOverwrite (deepCopy ($dashboard.labels | default dict)) | toYaml | nindent 4 }}
  {{- with $dashboard.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  muster.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
