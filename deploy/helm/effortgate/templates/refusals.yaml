{{- if not .Values.image.repository }}
{{- fail "Set image.repository to where you pushed the image built from deploy/Dockerfile." }}
{{- end }}
{{- if not (or .Values.upstream .Values.settings.upstreams) }}
{{- fail "Set upstream to a provider's base URL or a preset, or name several in settings.upstreams." }}
{{- end }}
{{- if and .Values.upstreamKey.secret (not .Values.upstream) }}
{{- fail "upstreamKey belongs to upstream. Give the keys for settings.upstreams in env." }}
{{- end }}
{{- if not .Values.databaseUrl.secret }}
{{- if include "effortgate.several" . }}
{{- fail "Several replicas cannot share SQLite. Set databaseUrl.secret to a Secret that holds a PostgreSQL URL." }}
{{- end }}
{{- if not .Values.persistence.enabled }}
{{- fail "Without a volume, SQLite would lose the ledger and the keys with its pod. Set databaseUrl.secret, or keep persistence." }}
{{- end }}
{{- end }}
{{- with regexFind `"(\w*api_key|admin_key|database_url)":` (toJson .Values.settings) }}
{{- fail (printf "settings goes into a ConfigMap, so it may not hold %s. Take that from a Secret, in env." (trimAll `":` .)) }}
{{- end }}
{{- if and .Values.ingress.enabled (not .Values.ingress.host) }}
{{- fail "Set ingress.host." }}
{{- end }}
