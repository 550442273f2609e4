# A Prometheus rule file. Each pool's Muster has a namespace of its own, so every rule keeps that
# label. The chart narrows each selector to its release's namespace, by replacing that text.
groups:
  - name: muster
    rules:
      - alert: MusterNotScraped
        expr: |
          absent(muster_leader{namespace=~".*"})
          or (
            count by (namespace) (max_over_time(muster_leader{namespace=~".*"}[6h]))
            unless max by (namespace) (muster_leader{namespace=~".*"})
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Muster is scraped{{ with $labels.namespace }} in {{ . }}{{ end }}.
          description: If none runs, no pod is scheduled. Look at its pods, and then at Prometheus's targets.

      - alert: MusterHasNoLeader
        expr: sum by (namespace) (muster_leader{namespace=~".*"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of Muster leads, so no pod is scheduled.
          description: Read a replica's /readyz, which says what it waits for.

      - alert: MusterHasTwoLeaders
        expr: sum by (namespace) (muster_leader{namespace=~".*"}) > 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} replicas of Muster lead, and can overfill nodes."
          description: Stop any that runs with --no-leader-election. If none does, see whether one replica is scraped twice.

      - alert: MusterIsNotInSync
        expr: |
          sum by (namespace) (muster_leader{namespace=~".*"}) > 0
          unless sum by (namespace) (muster_nodes{namespace=~".*"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Muster's leader cannot finish listing the cluster, so no pod is scheduled.
          description: Read its /readyz, which names the kinds. Its log names any right that it lacks.

      - alert: MusterSettingsRefused
        expr: max by (namespace, key) (muster_settings_refused{namespace=~".*"}) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Muster refused its settings for {{ $labels.key }}, and goes by the last good ones.
          description: Run kubectl events --for configmap/muster in its namespace, and correct that key.

      # 404 and 409 are left out: they are how Muster learns that an object went or changed.
      - alert: MusterApiErrors
        expr: |
          sum by (namespace, purpose) (rate(muster_api_requests_total{namespace=~".*", code=~"0|401|403|429|5.."}[5m]))
          / sum by (namespace, purpose) (rate(muster_api_requests_total{namespace=~".*"}[5m]))
          > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of Muster's {{ $labels.purpose }} requests fail."
          description: Read the cause in Muster's log. After a 403, upgrade the chart; otherwise look at the API server's health.

      - alert: MusterPodsStuck
        expr: max by (namespace) (muster_stuck_pods{namespace=~".*"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} pods are still terminating long after their grace period, and keep their room."
          description: Find them with kubectl get pods -A | grep Terminating, and look at their nodes and finalizers.

      - alert: MusterGangsBroken
        expr: max by (namespace) (muster_broken_gangs{namespace=~".*"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Gangs keep running below their minimum, with GPUs that may do nothing.
          description: Find the Partial ones with muster jobs -A, and ask muster explain why their members wait.

      - alert: MusterQueueNotReady
        expr: |
          max by (namespace, queue) (muster_queue_waiting_pods{namespace=~".*"}) > 0
          and max by (namespace, queue) (muster_queue_ready{namespace=~".*"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Queue {{ $labels.queue }} is invalid or closed, and {{ $value }} pods wait in it.
          description: Run muster explain queue/{{ $labels.queue }}, which names the cause.

      # The queue must be short by a whole GPU, so that shares which do not add up raise nothing.
      - alert: MusterQueueBelowGuarantee
        expr: |
          max by (namespace, queue, resource) (muster_queue_allocated{namespace=~".*", resource=~".+/gpu"}) + 1
          <= min by (namespace, queue, resource) (muster_queue_guarantee{namespace=~".*"})
          and max by (namespace, queue, resource) (muster_queue_allocated{namespace=~".*"}) + 1
          <= max by (namespace, queue, resource) (muster_queue_requested{namespace=~".*"})
          and on (namespace, queue) muster_queue_ready{namespace=~".*"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Work has waited in queue {{ $labels.queue }} for an hour, while it has less {{ $labels.resource }} than its guarantee.
          description: Run muster explain queue/{{ $labels.queue }}. The work may be larger than what is left of the guarantee, or fit no node.

      - alert: MusterCertificateExpires
        expr: |
          min by (namespace) (muster_webhook_certificate_expiry_timestamp_seconds{namespace=~".*"} > 0) - time()
          < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The certificate of Muster's webhook has {{ $value | humanizeDuration }} left.
          description: It should have been renewed. Read Muster's log, or with cert-manager the status of its Certificate.

      - alert: MusterWorkerUnreachable
        expr: max by (namespace, worker) (muster_dispatch_worker_reachable{namespace=~".*"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Muster cannot reach the worker cluster {{ $labels.worker }}.
          description: Its jobs are requeued after dispatch.lostTimeout. Check that cluster, and the kubeconfig in its Secret.

      # A fault's series begins at 1, which increase() does not see.
      - alert: MusterHolderFaults
        expr: |
          sum by (namespace, fault) (
            increase(muster_holder_faults_total{namespace=~".*"}[30m]) > 0
            or (muster_holder_faults_total{namespace=~".*"} unless muster_holder_faults_total{namespace=~".*"} offset 30m)
          ) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Pods that hold shared cards were given up or lost ({{ $labels.fault }}).
          description: Shares cannot start without them. Run kubectl events in Muster's namespace, and check holders.image and the device plugin.
