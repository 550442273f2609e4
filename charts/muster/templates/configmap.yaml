apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "muster.metadata" (list . "muster") | nindent 2 }}
    muster.sh/pool: {{ .Values.pool | default "" | quote }}
data:
  config.yaml: |
    {{- toYaml (.Values.config | default dict) | nindent 4 }}
