# Apply in each worker cluster. Kubernetes puts a token and the cluster's authority in the Secret.
apiVersion: v1
kind: ServiceAccount
metadata: {name: manager, namespace: muster-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: muster-remote-manager}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-remote-manager}
subjects:
  - {kind: ServiceAccount, name: manager, namespace: muster-system}
---
apiVersion: v1
kind: Secret
metadata:
  name: manager-token
  namespace: muster-system
  annotations: {kubernetes.io/service-account.name: manager}
type: kubernetes.io/service-account-token
