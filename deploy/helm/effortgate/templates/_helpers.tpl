{{/* Short enough for a StatefulSet's revision label, and for the suffixes used here. */}}
{{- define "effortgate.name" -}}
{{ contains "effortgate" .Release.Name | ternary .Release.Name (print .Release.Name "-effortgate") | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "effortgate.selector" -}}
app.kubernetes.io/name: effortgate
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "effortgate.labels" -}}
{{ include "effortgate.selector" . }}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes the root, a suffix for the name, and further labels. */}}
{{- define "effortgate.metadata" -}}
{{- $root := index . 0 -}}
metadata:
  name: {{ include "effortgate.name" $root }}{{ index . 1 }}
  namespace: {{ quote $root.Release.Namespace }}
  labels: {{- merge (include "effortgate.labels" $root | fromYaml) (index . 2) | toYaml | nindent 4 }}
{{- end }}

{{- define "effortgate.adminSecret" -}}
{{ .Values.adminKey.secret | default (print (include "effortgate.name" .) "-admin") }}
{{- end }}

{{- define "effortgate.several" -}}
{{ if or .Values.autoscaling.enabled (gt (int .Values.replicas) 1) }}true{{ end }}
{{- end }}
