{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: muster
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "muster.labels" . | fromYaml | mergeOverwrite (deepCopy (.Values.serviceMonitor.labels | default dict)) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "muster.selector" . | nindent 6 }}
  endpoints:
    - {port: http, path: /metrics, interval: {{ .Values.serviceMonitor.interval | quote }}}
{{- end }}
