{{- if not .Values.adminKey.secret }}
{{- $installed := lookup "v1" "Secret" .Release.Namespace (include "effortgate.adminSecret" .) }}
apiVersion: v1
kind: Secret
{{ include "effortgate.metadata" (list . "-admin" dict) }}
data:
  {{ .Values.adminKey.key }}: {{ dig "data" .Values.adminKey.key (print "eg-" (randAlphaNum 40) | b64enc) $installed }}
{{- end }}
