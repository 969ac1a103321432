{{- $workers := merge (dict) .Values.workers (dict "image" (include "culvert.image" .)) }}
{{- $settings := dict "workers" $workers "watchNamespace" (.Values.watchNamespace | default nil) }}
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
          image: {{ include "culvert.image" . | quote }}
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
            - name: health
              containerPort: 8080
          readinessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          resources: {{ toJson .Values.operator.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
