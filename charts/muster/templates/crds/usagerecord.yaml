{{- if include "muster.installsCRDs" . }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: usagerecords.muster.sh
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: muster.sh
  scope: Cluster
  names: {kind: UsageRecord, plural: usagerecords, singular: usagerecord, categories: [muster]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Written, type: date, jsonPath: .spec.time}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            Past usage, for fair share over time. Muster keeps one, named history, while the setting
            fairShare.strength is above zero. Do not edit it.
          type: object
          properties:
            spec:
              type: object
              properties:
                time:
                  description: When the entries were true.
                  type: string
                  format: date-time
                entries:
                  type: array
                  items:
                    type: object
                    properties:
                      queue: {type: string}
                      member:
                        description: A namespace or user within the queue. Empty for the queue itself.
                        type: string
                      past:
                        description: The decayed mean of its share.
                        type: number
                      share:
                        description: Its dominant share at that time.
                        type: number
{{- end }}
