{{- if and .Values.webhook.enabled (has "koordinator" ((.Values.config | default dict).takeOver | default list)) }}
# The webhook applies Koordinator's profiles.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-profiles{{ include "muster.suffix" $ }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
rules:
  - {apiGroups: [config.koordinator.sh], resources: [clustercolocationprofiles], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-profiles{{ include "muster.suffix" $ }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-profiles{{ include "muster.suffix" $ }}}
subjects:
  - {kind: ServiceAccount, name: muster, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
