{{/* Schema fragments that the CRDs share. */}}

{{/*
A map of quantities. The values have no type, because int-or-string would refuse a bare 0.3: the
pattern checks strings and the minimum checks numbers.
*/}}
{{- define "muster.crd.quantities" -}}
type: object
maxProperties: 64
additionalProperties:
  x-kubernetes-preserve-unknown-fields: true
  pattern: '^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$'
  minimum: 0
{{- end }}

{{/* Untyped for the same reason: a bare 0 is a duration, and any other bare number lacks its unit. */}}
{{- define "muster.crd.duration" -}}
x-kubernetes-preserve-unknown-fields: true
pattern: '^(0|([0-9]{1,6}(d|h|m|s|ms))+)$'
maxLength: 40
minimum: 0
maximum: 0
{{- end }}

{{/* No bare number is a time limit, so this one has a type, and with it a readable refusal. */}}
{{- define "muster.crd.timeLimit" -}}
type: string
maxLength: 40
x-kubernetes-validations:
  - rule: "self.matches('^([0-9]{1,6}(d|h|m|s|ms))+$') && self.matches('[1-9]')"
    message: must be a duration above zero, such as 90s, 1h30m or 7d; omit it for no limit
{{- end }}

{{- define "muster.crd.amounts" -}}
type: object
additionalProperties: {type: string}
{{- end }}

{{/* The room that is kept for one pod. */}}
{{- define "muster.crd.hold" -}}
type: object
required: [node]
properties:
  node: {type: string}
  requests:
    {{- include "muster.crd.amounts" . | nindent 4 }}
  ports:
    type: array
    items:
      type: object
      properties:
        port: {type: integer, minimum: 1, maximum: 65535}
        protocol: {type: string}
        address: {type: string}
  gpuFraction: {type: string}
  gpuMemory: {type: string}
  gpuCount: {type: integer, format: int32, minimum: 1}
  claims:
    description: The devices that are kept for each of the pod's ResourceClaims.
    type: array
    items:
      type: object
      properties:
        name: {type: string}
        devices:
          type: array
          items:
            type: object
            properties:
              driver: {type: string}
              pool: {type: string}
              device: {type: string}
              consumed:
                {{- include "muster.crd.amounts" . | nindent 16 }}
  layout:
    description: Of each of the pod's containers, the requests that must fit a node's NUMA zones.
    type: array
    items:
      type: object
      properties:
        requests:
          {{- include "muster.crd.amounts" . | nindent 10 }}
        init: {type: boolean}
{{- end }}

{{- define "muster.crd.topology" -}}
description: Node label keys within one value of which these pods must, or should, sit.
type: object
properties:
  required:
    description: The pods must sit within one value of this label. Nodes that lack it are not used.
    type: string
    maxLength: 317
  preferred:
    description: The pods should sit within one value of this label, but start even if none has room.
    type: string
    maxLength: 317
{{- end }}

{{- define "muster.crd.segments" -}}
description: Cuts the pods into runs of consecutive ranks, each of which keeps a topology rule.
type: object
required: [size]
properties:
  size:
    description: How many pods are in each segment.
    type: integer
    format: int32
    minimum: 1
  topology:
    {{- include "muster.crd.topology" . | nindent 4 }}
{{- end }}

{{- define "muster.crd.conditions" -}}
type: array
x-kubernetes-list-type: map
x-kubernetes-list-map-keys: [type]
items:
  type: object
  required: [type, status]
  properties:
    type: {type: string}
    status: {type: string, enum: ["True", "False", Unknown]}
    reason: {type: string}
    message: {type: string}
    observedGeneration: {type: integer, format: int64}
    lastTransitionTime: {type: string, format: date-time}
{{- end }}
