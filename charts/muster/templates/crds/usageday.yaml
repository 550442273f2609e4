{{- if include "muster.installsCRDs" . }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: usagedays.muster.sh
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: muster.sh
  scope: Cluster
  # Not in the category muster: `kubectl get muster` would list a year of them.
  names: {kind: UsageDay, plural: usagedays, singular: usageday}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Until, type: string, jsonPath: .spec.until}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            The GPU time of one pool on one UTC day, which `muster usage` reports. Muster keeps it for
            as long as the setting usage.keepFor says. Do not edit it.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [day, until]
              properties:
                day: {type: string, format: date, pattern: '^2'}
                until:
                  description: How far the day is counted. Counting goes on from the newest day's.
                  type: string
                  format: date-time
                  pattern: '^2[-0-9]{9}T[:0-9]{8}(\.[0-9]{3})?Z$'
                rows:
                  description: >-
                    guaranteed, borrowed and lost have GPU-milliseconds for each hour from midnight,
                    and "5x3" is short for "5 5 5". lost is a part of the other two. A name is "*"
                    where many were folded into one row.
                  type: array
                  maxItems: 1000
                  items:
                    type: object
                    properties:
                      {{- range list "queue" "namespace" "user" "flavor" }}
                      {{ . }}: {type: string}
                      {{- end }}
                      {{- range list "guaranteed" "borrowed" "lost" }}
                      {{ . }}: {type: string, pattern: '^[0-9]{1,18}(x[0-9]{1,2})?( [0-9]{1,18}(x[0-9]{1,2})?)*$'}
                      {{- end }}
                      gpus:
                        description: The GPUs in use at `until`.
                        type: number
                        minimum: 0
                        maximum: 100000000
{{- end }}
