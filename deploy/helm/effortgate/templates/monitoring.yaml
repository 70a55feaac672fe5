{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "effortgate.metadata" (list . "" .Values.serviceMonitor.labels) }}
spec:
  jobLabel: app.kubernetes.io/instance
  selector:
    matchLabels: {{- include "effortgate.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - {port: metrics, path: /metrics, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "effortgate.metadata" (list . "" .Values.alerts.labels) }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboards.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "effortgate.metadata" (list . "-dashboards" .Values.dashboards.labels) }}
data:
  {{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
  effortgate-{{ base $path }}: {{ $.Files.Get $path | quote }}
  {{- end }}
{{- end }}
