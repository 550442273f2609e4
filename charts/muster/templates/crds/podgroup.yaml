{{- if include "muster.installsCRDs" . }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.muster.sh
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: muster.sh
  scope: Namespaced
  names: {kind: PodGroup, plural: podgroups, singular: podgroup, shortNames: [mpg], categories: [muster]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Queue, type: string, jsonPath: .status.queue}
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Min, type: integer, jsonPath: .status.minMember}
        - {name: Bound, type: integer, jsonPath: .status.bound}
        - {name: Waiting, type: integer, jsonPath: .status.waiting}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Scheduled")].reason'}
        - {name: Succeeded, type: integer, jsonPath: .status.succeeded, priority: 1}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Scheduled")].message', priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Describes the gang of pods whose muster.sh/group label is this object's name.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata:
              type: object
              properties:
                # Pods name their group in a label, whose value holds no more than this.
                name: {type: string, maxLength: 63}
            spec:
              type: object
              x-kubernetes-validations:
                - rule: "!has(self.minMember) || !has(self.subGroups) || size(self.subGroups) == 0"
                  message: minMember is for a flat gang; with subGroups, give each subgroup its own
                - rule: "!has(self.minSubGroups) || (has(self.subGroups) && size(self.subGroups) > 0)"
                  message: minSubGroups needs subGroups; a flat gang has minMember instead
                - rule: "!has(self.segments) || !has(self.subGroups) || size(self.subGroups) == 0"
                  message: segments is for a flat gang; with subGroups, give each leaf its own
              properties:
                queue:
                  description: The gang's leaf queue. Omitted, this object's muster.sh/queue label counts, or else its pods'.
                  type: string
                  maxLength: 63
                priorityClassName:
                  description: The gang's priority. Omitted, it is the highest of its pods'.
                  type: string
                  maxLength: 253
                preemptible:
                  description: False keeps the gang within its queue's guarantee, and safe from eviction. Omitted, it is false if any pod says so.
                  type: boolean
                minMember:
                  description: For a flat gang, how many pods must start together. Pods beyond it are elastic. Omitted, the pods' annotation counts, or else 1.
                  type: integer
                  format: int32
                  minimum: 1
                minSubGroups:
                  description: How many of the top subgroups must start together. The others start later, each one whole. Default all.
                  type: integer
                  format: int32
                  minimum: 1
                topology:
                  {{- include "muster.crd.topology" . | nindent 18 }}
                segments:
                  {{- include "muster.crd.segments" . | nindent 18 }}
                subGroups:
                  description: Parts of the gang. A pod joins a leaf with the muster.sh/subgroup label.
                  type: array
                  maxItems: 1024
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  x-kubernetes-validations:
                    # The cost is quadratic, and a longer list could overrun the API server's budget.
                    # Muster checks those itself.
                    - rule: >-
                        size(self) > 512 || !sets.intersects(
                        self.map(each, has(each.segments), each.name),
                        self.map(each, has(each.parent), each.parent))
                      message: segments is for a leaf; move it from the parent to its children
                  items:
                    type: object
                    required: [name]
                    x-kubernetes-validations:
                      - rule: "!has(self.minMember) || !has(self.minSubGroups)"
                        message: a leaf has minMember and a parent has minSubGroups; give only one
                      - rule: "!has(self.segments) || !has(self.minSubGroups)"
                        message: a leaf has segments and a parent has minSubGroups; give only one
                    properties:
                      name:
                        description: The subgroup's name, which is unique in the gang.
                        type: string
                        minLength: 1
                        maxLength: 63
                      parent:
                        description: The subgroup above this one. Omitted, it is at the top.
                        type: string
                        maxLength: 63
                      minMember:
                        description: For a leaf, how many pods must start together. Default 1.
                        type: integer
                        format: int32
                        minimum: 0
                      minSubGroups:
                        description: For a parent, how many children must start together. Default all.
                        type: integer
                        format: int32
                        minimum: 0
                      topology:
                        {{- include "muster.crd.topology" . | nindent 24 }}
                      segments:
                        {{- include "muster.crd.segments" . | nindent 24 }}
            status:
              type: object
              properties:
                phase:
                  description: Degraded means that the gang runs below its minimum.
                  type: string
                  enum: [Pending, Running, Degraded, Finished]
                queue:
                  description: The queue that the gang is in.
                  type: string
                pool:
                  description: That of the Muster which wrote this status, unless it is the ordinary one.
                  type: string
                minMember:
                  description: The fewest pods that can meet the gang's minimum.
                  type: integer
                bound:
                  description: How many of its pods are bound.
                  type: integer
                waiting:
                  description: How many of its pods wait.
                  type: integer
                succeeded:
                  description: How many of its pods have succeeded.
                  type: integer
                conditions:
                  description: Scheduled says whether the gang has started, or why it waits.
                  {{- include "muster.crd.conditions" . | nindent 18 }}
{{- end }}
