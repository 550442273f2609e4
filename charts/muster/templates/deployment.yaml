{{- $webhook := .Values.webhook -}}
{{- if and $webhook.enabled .Values.queries.enabled (eq (int $webhook.port) (int .Values.queries.port)) }}
{{- fail "webhook.port and queries.port are the same; change one" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "muster.metadata" (list . "muster") | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "muster.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "muster.labels" . | fromYaml | mergeOverwrite (deepCopy (.Values.podLabels | default dict)) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: muster
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with index $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      # A preference, so that both replicas also start on a cluster of one node.
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "muster.selector" . | nindent 14 }}
      containers:
        - name: muster
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [muster]
          # No host means every address of the pod, IPv4 and IPv6.
          args:
            - run
            - --namespace={{ .Release.Namespace }}
            {{- with .Values.pool }}
            - --pool={{ . }}
            {{- end }}
            - --listen=:8080
            {{- if .Values.queries.enabled }}
            - --query-listen=:{{ .Values.queries.port }}
            {{- else }}
            - --no-queries
            {{- end }}
            {{- if $webhook.enabled }}
            - --webhook-listen=:{{ $webhook.port }}
            {{- if $webhook.certManager.enabled }}
            - --webhook-cert-dir=/etc/muster/webhook
            {{- end }}
            {{- end }}
          env:
            # Where a standby finds the leader.
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          ports:
            - {name: http, containerPort: 8080}
            {{- if .Values.queries.enabled }}
            - {name: queries, containerPort: {{ .Values.queries.port }}}
            {{- end }}
            {{- if $webhook.enabled }}
            - {name: webhook, containerPort: {{ $webhook.port }}}
          # Calls keep coming until every API server has heard that the pod is going.
          lifecycle:
            preStop: {sleep: {seconds: 5}}
            {{- end }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if and $webhook.enabled $webhook.certManager.enabled }}
            - {name: certificate, mountPath: /etc/muster/webhook, readOnly: true}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
      volumes:
        # Python loads a key only from a file.
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 8Mi}}
        {{- if and $webhook.enabled $webhook.certManager.enabled }}
        # Optional, so that scheduling does not wait for cert-manager.
        - {name: certificate, secret: {secretName: muster-webhook-issued, optional: true}}
        {{- end }}
