{{- if include "muster.installsCRDs" . }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.muster.sh
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: muster.sh
  scope: Cluster
  names: {kind: Queue, plural: queues, singular: queue, shortNames: [mq], categories: [muster]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Parent, type: string, jsonPath: .spec.parent}
        - {name: Guarantee, type: string, jsonPath: '.spec.guarantee.nvidia\.com/gpu', description: GPUs}
        - {name: Limit, type: string, jsonPath: '.spec.limit.nvidia\.com/gpu', description: GPUs}
        - {name: Allocated, type: string, jsonPath: '.status.allocated.nvidia\.com/gpu', description: GPUs}
        - {name: Requested, type: string, jsonPath: '.status.requested.nvidia\.com/gpu', description: GPUs}
        - {name: Fair-Share, type: string, jsonPath: '.status.fairShare.nvidia\.com/gpu', description: GPUs}
        - {name: Waiting, type: integer, jsonPath: .status.waiting, description: Pods}
        - {name: Status, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Consistency, type: string, jsonPath: '.status.conditions[?(@.type=="Consistent")].reason'}
        - {name: Weight, type: string, jsonPath: .spec.weight, priority: 1}
        - {name: Priority, type: integer, jsonPath: .spec.priority, priority: 1}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message', priority: 1}
        - {name: Consistency-Message, type: string, jsonPath: '.status.conditions[?(@.type=="Consistent")].message', priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A team's part of the cluster. Queues form a tree, and pods join its leaves.
          type: object
          x-kubernetes-validations:
            - rule: "!has(self.spec) || !has(self.spec.parent) || self.spec.parent != self.metadata.name"
              message: a queue cannot be its own parent, which would be a cycle; remove spec.parent or name another queue
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata:
              type: object
              properties:
                # Pods name their queue in a label, whose value holds no more than this.
                name: {type: string, maxLength: 63}
            spec:
              type: object
              properties:
                parent:
                  description: The queue above this one. Omitted, the queue is at the top.
                  type: string
                  maxLength: 63
                guarantee:
                  description: What the queue is owed, and may take back from borrowers. Of a resource that it does not name, a parent is owed the sum of its children's.
                  {{- include "muster.crd.quantities" . | nindent 18 }}
                limit:
                  description: What the queue and all below it never exceed, terminating pods included. A resource that is not named is unlimited.
                  {{- include "muster.crd.quantities" . | nindent 18 }}
                lendingLimit:
                  description: The most of the unused guarantee that is lent. A resource that is not named is lent freely.
                  {{- include "muster.crd.quantities" . | nindent 18 }}
                weight:
                  description: Share of the surplus among siblings. Default 1; 0 takes only what no sibling wants.
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: '^([0-9]+(\.[0-9]*)?|\.[0-9]+)$'
                  minimum: 0
                priority:
                  description: Siblings with a higher priority get the surplus first. Default 0.
                  type: integer
                  format: int32
                order:
                  description: FirstFit passes over work that does not fit; StrictFIFO lets nothing pass it. Omitted, as in the parent, or FirstFit.
                  type: string
                  enum: [FirstFit, StrictFIFO]
                shareBetween:
                  description: Who takes turns within a leaf, among work of equal priority. Omitted, as in the parent, or None.
                  type: string
                  enum: [None, Namespaces, Users]
                flavors:
                  description: Guarantee and limits per kind of node, by the names in Muster's `flavors` setting. A flavor that is not named is unlimited.
                  type: object
                  maxProperties: 64
                  x-kubernetes-validations:
                    - rule: "self.all(name, size(name) >= 1 && size(name) <= 63)"
                      message: a flavor's name has 1 to 63 characters
                  additionalProperties:
                    type: object
                    properties:
                      guarantee:
                        description: What the queue is owed on this flavor.
                        {{- include "muster.crd.quantities" . | nindent 24 }}
                      limit:
                        description: What it never exceeds on this flavor.
                        {{- include "muster.crd.quantities" . | nindent 24 }}
                      lendingLimit:
                        description: The most of its unused guarantee on this flavor that is lent.
                        {{- include "muster.crd.quantities" . | nindent 24 }}
                flavorOrder:
                  description: Flavors to try first, in order. Omitted, as in the parent.
                  type: array
                  maxItems: 64
                  x-kubernetes-list-type: set
                  items: {type: string, minLength: 1, maxLength: 63}
                otherFlavors:
                  description: Allowed (the default), or Forbidden, with which a resource that `flavors` names is used only on the flavors that name it.
                  type: string
                  enum: [Allowed, Forbidden]
                preemption:
                  description: Narrows whom this queue's work may evict. A field that is omitted is as in the parent, or Any.
                  type: object
                  properties:
                    withinQueue:
                      description: Work in the same queue.
                      type: string
                      enum: [Any, LowerPriority, Never]
                    reclaim:
                      description: Work in other queues, for work that fits its guarantee.
                      type: string
                      enum: [Any, LowerPriority, Never]
                    whileBorrowing:
                      description: Work in other queues, for work that does not fit its guarantee.
                      type: string
                      enum: [Any, LowerPriority, Never]
                    whileBorrowingUpTo:
                      description: The highest priority that a victim of whileBorrowing may have.
                      type: integer
                      format: int32
                namespaceSelector:
                  description: Only namespaces with these labels may submit here and below. Omitted, any may.
                  type: object
                  properties:
                    matchLabels:
                      type: object
                      additionalProperties: {type: string}
                    matchExpressions:
                      type: array
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: {type: string}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values: {type: array, items: {type: string}}
                namespaces:
                  description: The namespaces that may submit here and below. Omitted, any may.
                  type: array
                  items: {type: string, maxLength: 63}
                admissionChecks:
                  description: Names of the checks that must approve each job that is admitted here or below.
                  type: array
                  maxItems: 16
                  x-kubernetes-list-type: set
                  items: {type: string, maxLength: 63, pattern: '^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$'}
                minRuntime:
                  description: How long work is safe from eviction for other work, such as 10m. Omitted, as in the parent, or 0.
                  {{- include "muster.crd.duration" . | nindent 18 }}
                defaultRuntime:
                  description: The time limit of work that states none, such as 12h. Omitted, as in the parent, or none.
                  {{- include "muster.crd.timeLimit" . | nindent 18 }}
                maxRuntime:
                  description: The longest time limit here and below, such as 7d.
                  {{- include "muster.crd.timeLimit" . | nindent 18 }}
                state:
                  description: Open is the default. Hold starts nothing here or below, but still completes a broken gang. Drain also evicts.
                  type: string
                  enum: [Open, Hold, Drain]
            status:
              type: object
              properties:
                allocated:
                  description: What placed, running and terminating pods here and below use. Shares count as fractions of a GPU.
                  {{- include "muster.crd.amounts" . | nindent 18 }}
                requested:
                  description: What is allocated, plus what waiting pods ask for.
                  {{- include "muster.crd.amounts" . | nindent 18 }}
                fairShare:
                  description: What it would get if every queue's demand could be cut to any size. Other schedulers' pods, the free room of cordoned or unready nodes, and work that could not start anyway are left out.
                  {{- include "muster.crd.amounts" . | nindent 18 }}
                flavors:
                  description: What is allocated and due on each flavor.
                  type: object
                  additionalProperties:
                    type: object
                    properties:
                      allocated:
                        description: What is allocated on this flavor.
                        {{- include "muster.crd.amounts" . | nindent 24 }}
                      fairShare:
                        description: The fair share on this flavor.
                        {{- include "muster.crd.amounts" . | nindent 24 }}
                waiting:
                  description: Pods waiting here and below.
                  type: integer
                conditions:
                  description: Ready says whether the queue starts work, and Consistent whether its figures agree with each other.
                  {{- include "muster.crd.conditions" . | nindent 18 }}
{{- end }}
