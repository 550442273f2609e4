{{- if .Values.criticalPodQuota.enabled }}
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "muster.metadata" (list . "muster") | nindent 2 }}
spec:
  hard:
    pods: {{ .Values.criticalPodQuota.pods | int | quote }}
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: [system-node-critical, system-cluster-critical]
{{- end }}
