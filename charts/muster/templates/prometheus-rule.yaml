{{- if (.Values.prometheusRule).enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: muster
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "muster.labels" . | fromYaml | mergeOverwrite (deepCopy (.Values.prometheusRule.labels | default dict)) | toYaml | nindent 4 }}
spec:
  {{- /* Otherwise each pool's release would raise every pool's alerts. */}}
  {{- .Files.Get "files/alerts.yaml" | replace `namespace=~".*"` (printf "namespace=%q" .Release.Namespace) | fromYaml | toYaml | nindent 2 }}
{{- end }}
