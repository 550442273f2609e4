{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "muster.metadata" (list . "muster") | nindent 2 }}
spec:
  # Unlike minAvailable, this lets a node be drained when there is only one replica.
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "muster.selector" . | nindent 6 }}
{{- end }}
