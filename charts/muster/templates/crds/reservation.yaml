{{- if include "muster.installsCRDs" . }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: reservations.muster.sh
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: muster.sh
  scope: Cluster
  names: {kind: Reservation, plural: reservations, singular: reservation, shortNames: [mres], categories: [muster]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Queue, type: string, jsonPath: .spec.queue}
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Start, type: string, jsonPath: .status.start}
        - {name: End, type: string, jsonPath: .status.end}
        - {name: Slots, type: integer, jsonPath: .status.slots}
        - {name: Reserved, type: string, jsonPath: '.status.reserved.nvidia\.com/gpu', description: GPUs}
        - {name: Used, type: string, jsonPath: '.status.used.nvidia\.com/gpu', description: GPUs}
        - {name: Status, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message', priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Room that is kept for a queue or for maintenance, now or at a later time.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              properties:
                queue:
                  description: Who may use it, with the queues below. Omitted, nobody may, which books maintenance.
                  type: string
                  maxLength: 63
                count:
                  description: How many slots. Omitted, the whole of every selected node.
                  type: integer
                  format: int32
                  minimum: 1
                  maximum: 100000
                resources:
                  description: What one slot has, all on one node. Omitted, or without a count, a slot is a whole node.
                  {{- include "muster.crd.quantities" . | nindent 18 }}
                nodeSelector:
                  description: The labels that its nodes have. Taints make no difference. Omitted, any node will do.
                  type: object
                  maxProperties: 64
                  additionalProperties: {type: string}
                start:
                  description: When it becomes active. Omitted, when it is created.
                  type: string
                  format: date-time
                duration:
                  description: How long it is active, such as 4h. Omitted, until it is deleted.
                  {{- include "muster.crd.timeLimit" . | nindent 18 }}
            status:
              type: object
              properties:
                phase:
                  description: Booked, Active, Expired or Invalid.
                  type: string
                start:
                  description: When it becomes active.
                  type: string
                  format: date-time
                end:
                  description: When it expires.
                  type: string
                  format: date-time
                slots:
                  description: How many of its slots have a node.
                  type: integer
                nodes:
                  description: Where its slots are.
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        description: The node's name.
                        type: string
                      slots:
                        description: How many slots are on it.
                        type: integer
                reserved:
                  description: What its slots have in all.
                  {{- include "muster.crd.amounts" . | nindent 18 }}
                used:
                  description: What its queue's pods have of that.
                  {{- include "muster.crd.amounts" . | nindent 18 }}
                pods:
                  description: How many pods use it.
                  type: integer
                conditions:
                  description: Ready says whether it has all its room.
                  {{- include "muster.crd.conditions" . | nindent 18 }}
{{- end }}
