{{- $name := include "effortgate.name" . }}
{{- /* A StatefulSet, so that a pod which is killed finds its spool again. */}}
apiVersion: apps/v1
kind: StatefulSet
{{ include "effortgate.metadata" (list . "" dict) }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  serviceName: {{ $name }}-metrics
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "effortgate.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "effortgate.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{- merge (dict "checksum/settings" (toJson .Values.settings | sha256sum)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The preStop sleep, the drain, and time to flush.
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 30 }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $field := list "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "effortgate.selector" . | nindent 14 }}
      containers:
        - name: effortgate
          image: {{ print .Values.image.repository ":" (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve]
          # Variables and not flags, so that the commands run by `kubectl exec` see the same settings.
          env:
            - {name: EFFORTGATE_CONFIG, value: /etc/effortgate/effortgate.toml}
            - {name: EFFORTGATE_PORT, value: "8484"}
            - {name: EFFORTGATE_METRICS_PORT, value: "9464"}
            - {name: EFFORTGATE_WORKERS, value: {{ int .Values.workers | quote }}}
            - {name: EFFORTGATE_LIMITS__DRAIN_SECONDS, value: {{ int .Values.drainSeconds | quote }}}
            - name: EFFORTGATE_ADMIN_KEY
              valueFrom:
                secretKeyRef: {name: {{ include "effortgate.adminSecret" . | quote }}, key: {{ quote .Values.adminKey.key }}}
            {{- with .Values.upstream }}
            - {name: EFFORTGATE_UPSTREAMS__DEFAULT__URL, value: {{ quote . }}}
            {{- end }}
            {{- range $variable, $from := dict "UPSTREAMS__DEFAULT__API_KEY" .Values.upstreamKey "DATABASE_URL" .Values.databaseUrl }}
            {{- if $from.secret }}
            - name: EFFORTGATE_{{ $variable }}
              valueFrom:
                secretKeyRef: {name: {{ quote $from.secret }}, key: {{ quote $from.key }}}
            {{- end }}
            {{- end }}
            {{- if and .Values.ingress.enabled (not (dig "console" "public_url" "" .Values.settings)) }}
            - name: EFFORTGATE_CONSOLE__PUBLIC_URL
              value: {{ print (empty .Values.ingress.tlsSecret | ternary "http://" "https://") .Values.ingress.host | quote }}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.envFrom }}
          envFrom: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: http, containerPort: 8484}
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150 # a migration may take minutes
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe: # patient, since a restart cuts every stream
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop: # load balancers go on sending for a moment
              sleep: {seconds: 5}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: settings, mountPath: /etc/effortgate, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - {name: settings, configMap: {name: {{ $name }}}}
        - {name: tmp, emptyDir: {sizeLimit: 1Gi}}
        {{- if not .Values.persistence.enabled }}
        - {name: data, emptyDir: {sizeLimit: {{ .Values.persistence.size }}}}
        {{- end }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  {{- if .Values.persistence.enabled }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: {{ .Values.persistence.size }}}
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
  {{- end }}
