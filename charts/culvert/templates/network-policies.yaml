{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "culvert.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "culvert.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "culvert.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  {{- if or .Values.monitoring.enabled .Values.web.allowFrom }}
  ingress:
    {{- if .Values.monitoring.enabled }}
    - ports:
        - port: 8080
      from:
        - {{ include "culvert.prometheus" . }}
    {{- end }}
    {{- with .Values.web.allowFrom }}
    - ports:
        - port: 8081
      from: {{ toJson . }}
    {{- end }}
  {{- end }}
{{- else if .Values.web.allowFrom }}
{{- fail "web.allowFrom needs networkPolicy.enabled, or anyone in the cluster could open the page" }}
{{- end }}
{{- if .Values.networkPolicy.enabled }}
{{- range append .Values.networkPolicy.workerNamespaces .Values.watchNamespace | compact | uniq }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "culvert.name" $ }}-to-workers
  namespace: {{ . | quote }}
  labels: {{- include "culvert.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchExpressions:
      - {key: culvert.dev/job, operator: Exists}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 8080
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ $.Release.Namespace | quote }}
          podSelector:
            matchLabels: {{- include "culvert.labels" $ | nindent 14 }}
        {{- if $.Values.monitoring.enabled }}
        - {{ include "culvert.prometheus" $ }}
        {{- end }}
{{- end }}
{{- end }}
