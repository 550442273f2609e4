{{- define "muster.crd.use" -}}
type: object
properties:
  cpu:
    description: CPU, as a quantity.
    type: string
  memory:
    description: Memory, as a quantity.
    type: string
{{- end }}

{{- define "muster.crd.pressure" -}}
description: The percent of the last minute in which some task waited for each resource. It needs the kernel's PSI, and for pods cgroup v2.
type: object
properties:
  cpu:
    description: For CPU.
    type: number
  memory:
    description: For memory.
    type: number
  io:
    description: For I/O.
    type: number
{{- end }}

{{- if include "muster.installsCRDs" . }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeusages.muster.sh
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: muster.sh
  scope: Cluster
  names: {kind: NodeUsage, plural: nodeusages, singular: nodeusage, categories: [muster]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: CPU, type: string, jsonPath: .spec.node.cpu}
        - {name: Memory, type: string, jsonPath: .spec.node.memory}
        - {name: Reclaimable-CPU, type: string, jsonPath: .spec.reclaimable.cpu}
        - {name: Reclaimable-Memory, type: string, jsonPath: .spec.reclaimable.memory}
        - {name: State, type: string, jsonPath: '.status.conditions[?(@.type=="Enforcing")].reason'}
        - {name: Measured, type: date, jsonPath: .spec.time}
      schema:
        openAPIV3Schema:
          description: What the agent has measured on the Node of this name. Do not edit it.
          type: object
          properties:
            spec:
              type: object
              properties:
                time:
                  description: When it was measured.
                  type: string
                  format: date-time
                node:
                  description: The whole node's mean CPU since the last report, and its working set.
                  {{- include "muster.crd.use" . | nindent 18 }}
                batch:
                  description: The batch pods' part of that.
                  {{- include "muster.crd.use" . | nindent 18 }}
                predictedPeak:
                  description: The predicted peak of all but the batch pods.
                  {{- include "muster.crd.use" . | nindent 18 }}
                reclaimable:
                  description: All that batch pods may be given here. Absent while nothing may be lent.
                  {{- include "muster.crd.use" . | nindent 18 }}
                pressure:
                  {{- include "muster.crd.pressure" . | nindent 18 }}
                pods:
                  description: Each pod's mean CPU since the last report, and its working set.
                  type: array
                  items:
                    type: object
                    properties:
                      namespace:
                        description: The pod's namespace.
                        type: string
                      name:
                        description: The pod's name.
                        type: string
                      cpu:
                        description: CPU, as a quantity.
                        type: string
                      memory:
                        description: Memory, as a quantity.
                        type: string
                      pressure:
                        {{- include "muster.crd.pressure" . | nindent 24 }}
            # No subresource, so that one write carries both parts.
            status:
              type: object
              properties:
                conditions:
                  description: Enforcing says whether the agent enforces limits. Its message names the layout of the cgroups, or the cause.
                  {{- include "muster.crd.conditions" . | nindent 18 }}
                checkpoint:
                  description: What the prediction has learnt, for the next agent on this node.
                  type: string
{{- end }}
