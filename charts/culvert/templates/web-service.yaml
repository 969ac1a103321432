{{- if .Values.web.allowFrom }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "culvert.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "culvert.labels" . | nindent 4 }}
spec:
  selector: {{- include "culvert.labels" . | nindent 4 }}
  ports:
    - {name: web, port: 80, targetPort: web}
{{- end }}
