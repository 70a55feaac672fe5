apiVersion: v1
kind: ConfigMap
{{ include "effortgate.metadata" (list . "" dict) }}
data:
  effortgate.toml: {{ toToml .Values.settings | quote }}
