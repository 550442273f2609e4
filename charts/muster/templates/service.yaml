apiVersion: v1
kind: Service
metadata:
  {{- include "muster.metadata" (list . "muster") | nindent 2 }}
spec:
  selector:
    {{- include "muster.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
    {{- if .Values.queries.enabled }}
    - {name: queries, port: 8443, targetPort: queries}
    {{- end }}
    {{- if .Values.webhook.enabled }}
    - {name: webhook, port: 443, targetPort: webhook}
    {{- end }}
