# What a manager needs in this cluster to use it as a worker. The chart binds it to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "muster.clusterMetadata" (list . "muster-remote-manager") | nindent 2 }}
rules:
  {{- range include "muster.ownersThat" (list . "dispatches") | fromYamlArray }}
  - {apiGroups: [{{ .group | quote }}], resources: {{ toJson .resources }}, verbs: [list, watch, create, patch, delete]}
  {{- end }}
  # Its UID tells this cluster from any other.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  # Lets a copy start.
  - {apiGroups: [muster.sh], resources: [admissionchecks], resourceNames: [dispatch], verbs: [approve]}
