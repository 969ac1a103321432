{{- define "culvert.name" -}}
{{ .Release.Name | trunc 54 | trimSuffix "-" }}-operator
{{- end }}

{{- define "culvert.labels" -}}
app.kubernetes.io/name: culvert-operator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "culvert.prometheus" -}}
namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ .Values.monitoring.namespace | quote }}}}
{{- end }}
