# Muster would make these itself. They are here so that they go when it is uninstalled, and have no spec,
# so that an upgrade leaves the leader's alone.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- include "muster.metadata" (list . "muster") | nindent 2 }}
{{- if .Values.queries.enabled }}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- include "muster.metadata" (list . "muster-queries") | nindent 2 }}
{{- end }}
