apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gangrecords.muster.sh
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: muster.sh
  scope: Namespaced
  names: {kind: GangRecord, plural: gangrecords, singular: gangrecord, categories: [muster]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Gang, type: string, jsonPath: .spec.gang}
        - {name: Broken, type: date, jsonPath: .spec.brokenSince}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            What Muster must remember about a gang that its pods do not show. Muster makes one when
            there is something to remember and removes it afterwards. Do not edit it.
          type: object
          properties:
            spec:
              type: object
              required: [gang]
              properties:
                gang:
                  description: The gang's muster.sh/group label.
                  type: string
                brokenSince:
                  description: When the gang fell below its minimum.
                  type: string
                  format: date-time
                succeeded:
                  description: Members that succeeded and whose pods are gone.
                  type: object
                  properties:
                    firstEnded: {type: string, format: date-time}
                    firstOwner:
                      description: The UID of the first one's owner. With firstEnded, it tells which run they were part of.
                      type: string
                    members:
                      description: By subgroup; under the empty name for members of none.
                      type: object
                      additionalProperties: {type: integer, format: int32, minimum: 0}
                holds:
                  description: Room that is kept for members that are not bound yet, one entry a pod.
                  type: array
                  items:
                    type: object
                    required: [node]
                    properties:
                      node: {type: string}
                      requests:
                        {{- include "muster.crd.amounts" . | nindent 24 }}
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
