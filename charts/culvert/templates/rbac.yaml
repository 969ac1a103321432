{{- $role := ternary "ClusterRole" "Role" (empty .Values.watchNamespace) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "culvert.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "culvert.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}
metadata:
  name: {{ include "culvert.name" . }}
  {{- with .Values.watchNamespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "culvert.labels" . | nindent 4 }}
rules:
  - apiGroups: [culvert.dev]
    resources: [streamjobs, maskingrules]
    verbs: [get, list, watch]
  # It makes and expires those of schedules and upgrades, and patches only their finalizers.
  - apiGroups: [culvert.dev]
    resources: [savepoints]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [culvert.dev]
    resources: [streamjobs/status, maskingrules/status, savepoints/status]
    verbs: [patch]
  # It deletes one to give it another claim template.
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, create, patch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, create, patch]
  # It checks the Secrets that jobs name. It cannot list, create or change any.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  # It annotates workers to hand them news, deletes those of an old revision, and runs check pods.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}Binding
metadata:
  name: {{ include "culvert.name" . }}
  {{- with .Values.watchNamespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "culvert.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $role }}
  name: {{ include "culvert.name" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "culvert.name" . }}
    namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "culvert.name" . }}-election
  namespace: {{ .Release.Namespace }}
  labels: {{- include "culvert.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "culvert.name" . }}]
    verbs: [get, patch]
  # Its own, for the image.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "culvert.name" . }}-election
  namespace: {{ .Release.Namespace }}
  labels: {{- include "culvert.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "culvert.name" . }}-election
subjects:
  - kind: ServiceAccount
    name: {{ include "culvert.name" . }}
    namespace: {{ .Release.Namespace }}
