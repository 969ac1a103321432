{{- $settings := dict "workers" .Values.workers "watchNamespace" (.Values.watchNamespace | default nil) }}
{{- $_ := set $settings "exposesPage" (not (empty .Values.web.allowFrom)) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "culvert.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "culvert.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.operator.replicas }}
  selector:
    matchLabels: {{- include "culvert.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "culvert.labels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ include "culvert.name" . }}
      enableServiceLinks: false
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . | quote }}
        {{- end }}
      {{- end }}
      {{- with .Values.operator.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with .Values.operator.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "culvert.labels" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          command: [culvert-operator]
          env:
            - name: CULVERT_LEASE
              value: {{ include "culvert.name" . }}
            - name: CULVERT_SETTINGS
              # Doubled, so that Kubernetes leaves $(NAME) in the workers' variables for their pods.
              value: {{ toJson $settings | replace "$" "$$" | quote }}
            {{- with .Values.operator.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: status
              containerPort: 8080
            - name: web
              containerPort: 8081
          readinessProbe:
            httpGet: {path: /readyz, port: status}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: status}
            timeoutSeconds: 5
          resources: {{ toJson .Values.operator.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
