{{- if include "muster.installsCRDs" . }}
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
        - {name: Pod, type: string, jsonPath: .spec.pod}
        - {name: Owner, type: string, jsonPath: .spec.owner}
        - {name: Claim, type: string, jsonPath: .spec.claim.kind}
        - {name: Broken, type: date, jsonPath: .spec.brokenSince}
        - {name: Expired, type: date, jsonPath: .spec.expired.at}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            What Muster must remember about a gang, a lone pod or an owner of pods, and the pods do
            not show. Muster makes one when there is something to remember and removes it
            afterwards. Do not edit it.
          type: object
          properties:
            spec:
              type: object
              properties:
                gang:
                  description: The gang's muster.sh/group label.
                  type: string
                pod:
                  description: The name of the lone pod that the record is about.
                  type: string
                owner:
                  description: The owner that the record is about, as Kind/name.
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
                    {{- include "muster.crd.hold" . | nindent 20 }}
                claim:
                  description: Room that is held for work that has not started.
                  type: object
                  properties:
                    kind:
                      description: Evicting waits for victims to go, and Gathering for running work to end.
                      type: string
                      enum: [Evicting, Gathering]
                    quotaOnly:
                      description: It gathers a part of a queue's limit, and keeps nobody off the nodes.
                      type: boolean
                    queue: {type: string}
                    holds:
                      type: array
                      items:
                        {{- include "muster.crd.hold" . | nindent 24 }}
                    stopping:
                      description: The victims' UIDs, by cause.
                      type: array
                      items:
                        type: object
                        properties:
                          cause: {type: string}
                          pods:
                            type: array
                            items: {type: string}
                moves:
                  description: Room that is held for the replacements of moved pods.
                  type: array
                  items:
                    type: object
                    properties:
                      until: {type: string, format: date-time}
                      queue: {type: string}
                      pod:
                        description: The UID of the moved pod.
                        type: string
                      hold:
                        {{- include "muster.crd.hold" . | nindent 24 }}
                expired:
                  description: The work ran past its time limit, and none of its pods starts again.
                  type: object
                  properties:
                    at: {type: string, format: date-time}
                    limit: {type: string}
{{- end }}
