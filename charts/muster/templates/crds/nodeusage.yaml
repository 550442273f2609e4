{{- define "muster.crd.use" -}}
type: object
properties:
  cpu: {type: string}
  memory: {type: string}
{{- end }}

{{- define "muster.crd.pressure" -}}
description: The percent of the last minute in which some task waited for each resource.
type: object
properties:
  cpu: {type: number}
  memory: {type: number}
  io: {type: number}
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
                  description: Of all but the batch pods.
                  {{- include "muster.crd.use" . | nindent 18 }}
                reclaimable:
                  description: All that batch pods may be given here. Absent while nothing may be lent.
                  {{- include "muster.crd.use" . | nindent 18 }}
                pressure:
                  {{- include "muster.crd.pressure" . | nindent 18 }}
                pods:
                  type: array
                  items:
                    type: object
                    properties:
                      namespace: {type: string}
                      name: {type: string}
                      cpu: {type: string}
                      memory: {type: string}
                      pressure:
                        {{- include "muster.crd.pressure" . | nindent 24 }}
            # No subresource, so that one write carries both parts.
            status:
              type: object
              properties:
                conditions:
                  {{- include "muster.crd.conditions" . | nindent 18 }}
                checkpoint:
                  description: What the prediction has learnt, for the next agent on this node.
                  type: string
{{- end }}
