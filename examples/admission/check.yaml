# Jobs in this queue start only when the account `budget` has approved them.
apiVersion: muster.sh/v1alpha1
kind: Queue
metadata: {name: funded}
spec:
  admissionChecks: [budget]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: budget-check}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, patch]}
  - {apiGroups: [muster.sh], resources: [admissionchecks], resourceNames: [budget], verbs: [approve]}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: budget, namespace: default}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: budget-check}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: budget-check}
subjects:
  - {kind: ServiceAccount, name: budget, namespace: default}
