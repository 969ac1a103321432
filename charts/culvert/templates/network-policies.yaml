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
{{- end }}
{{- end }}
