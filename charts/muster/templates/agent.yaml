{{- if .Values.agent.enabled }}
{{- $agent := .Values.agent }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "muster.agent.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "muster.agent.selector" . | nindent 6 }}
  # The new agent starts beside the old one, which then leaves the node's protection in place.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 10%, maxUnavailable: 0}
  template:
    metadata:
      labels:
        {{- include "muster.agent.labels" . | nindent 8 }}
      {{- with $agent.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: muster-agent
      # Without cgroup.kill, which cgroup v1 lacks, a pod's processes are killed by their IDs.
      hostPID: true
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $key := list "priorityClassName" "tolerations" }}
      {{- with index $agent $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      nodeSelector:
        {{- mergeOverwrite (dict "kubernetes.io/os" "linux") ($agent.nodeSelector | default dict) | toYaml | nindent 8 }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: muster.sh/pool, operator: In, values: [{{ .Values.pool | default "" | quote }}]}
              {{- if not .Values.pool }}
              - matchExpressions:
                  - {key: muster.sh/pool, operator: DoesNotExist}
              {{- end }}
      containers:
        - name: agent
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [muster]
          args:
            - agent
            - --node=$(NODE_NAME)
            - --namespace={{ .Release.Namespace }}
            {{- with .Values.pool }}
            - --pool={{ . }}
            {{- end }}
            - --listen=:8080
            - --cgroup-root=/host/cgroup
            - --state-dir=/host/state
            {{- if $agent.cpuManagerState }}
            - --cpu-manager-state=/host/cpu_manager_state
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          ports:
            - {name: http, containerPort: 8080}
          volumeMounts:
            - {name: cgroup, mountPath: /host/cgroup}
            - {name: state, mountPath: /host/state}
            {{- if $agent.cpuManagerState }}
            - {name: cpu-manager-state, mountPath: /host/cpu_manager_state, readOnly: true}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          # Patient, since a node that is short of memory is slow, and needs its agent most.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 30
            timeoutSeconds: 20
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            {{- toYaml $agent.resources | nindent 12 }}
          securityContext:
            {{- toYaml $agent.securityContext | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
      volumes:
        - {name: cgroup, hostPath: {path: {{ $agent.cgroupRoot | quote }}, type: Directory}}
        - {name: state, hostPath: {path: {{ $agent.stateDir | quote }}, type: DirectoryOrCreate}}
        {{- with $agent.cpuManagerState }}
        # Only the file: its folder has every pod's Secrets.
        - {name: cpu-manager-state, hostPath: {path: {{ . | quote }}, type: File}}
        {{- end }}
{{- end }}
