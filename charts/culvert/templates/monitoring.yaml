{{- if .Values.monitoring.enabled }}
{{- $labels := merge (include "culvert.labels" . | fromYaml) .Values.monitoring.labels }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "culvert.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{- include "culvert.labels" . | nindent 6 }}
  podMetricsEndpoints:
    # Its metrics of a job carry that job's namespace.
    - port: status
      honorLabels: true
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "culvert.name" . }}-workers
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  namespaceSelector:
    {{- with .Values.watchNamespace }}
    matchNames: [{{ . | quote }}]
    {{- else }}
    any: true
    {{- end }}
  selector:
    matchLabels:
      app.kubernetes.io/name: culvert-worker
      app.kubernetes.io/component: worker
  # A job chooses its workers' image, so their answers are bounded.
  sampleLimit: 20000
  podMetricsEndpoints:
    - port: status
      relabelings:
        - sourceLabels: [__meta_kubernetes_pod_label_culvert_dev_job]
          targetLabel: streamjob
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "culvert.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson $labels }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "culvert.name" . }}-dashboard
  namespace: {{ .Release.Namespace }}
  labels: {{- include "culvert.labels" . | nindent 4 }}
    grafana_dashboard: "1"
data:
  culvert.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
