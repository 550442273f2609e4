{{- if include "muster.installsCRDs" . }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: evictionrecords.muster.sh
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: muster.sh
  scope: Namespaced
  names: {kind: EvictionRecord, plural: evictionrecords, singular: evictionrecord, categories: [muster]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Cause, type: string, jsonPath: .spec.cause}
        - {name: Pods, type: integer, jsonPath: .spec.count}
        - {name: Victim, type: string, jsonPath: '.spec.pods[0].name', description: The first of them}
        - {name: Queue, type: string, jsonPath: '.spec.pods[0].queue', description: The first victim's}
        - {name: Claimant, type: string, jsonPath: .spec.claimant.name}
        - {name: Claimant-Queue, type: string, jsonPath: .spec.claimant.queue}
        - {name: Message, type: string, jsonPath: .spec.message, priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            Pods of this namespace that Muster evicted, and why. It outlasts the pods and their
            Events, for as long as the setting evictions.keepRecords says.
          type: object
          properties:
            spec:
              type: object
              properties:
                time:
                  description: When they were evicted.
                  type: string
                  format: date-time
                cause:
                  description: Guarantee, FairShare, Turn, Priority, Moved, TimeLimit, Drain, Reservation, Rebalanced, GangBroken or CardLost.
                  type: string
                message:
                  description: The cause, in words.
                  type: string
                claimant:
                  description: The gang or pod that took their place, if any did. One of another namespace has only its queue.
                  type: object
                  properties:
                    namespace:
                      description: The claimant's namespace.
                      type: string
                    name:
                      description: The claimant's name.
                      type: string
                    queue:
                      description: The claimant's queue.
                      type: string
                count:
                  description: How many pods were evicted.
                  type: integer
                pods:
                  description: The victims.
                  type: array
                  maxItems: 500
                  items:
                    type: object
                    properties:
                      name:
                        description: The pod's name.
                        type: string
                      uid:
                        description: The pod's UID.
                        type: string
                      node:
                        description: The node that it ran on.
                        type: string
                      queue:
                        description: The queue that it was in.
                        type: string
                      gang:
                        description: Its gang, if it had one.
                        type: string
                      owner:
                        description: Its owner, if it had one.
                        type: string
{{- end }}
