apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "culvert.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "culvert.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.operator.serviceAccountAnnotations }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "culvert.name" . }}
  labels: {{- include "culvert.labels" . | nindent 4 }}
rules:
  - apiGroups: [culvert.dev]
    resources: [streamjobs]
    verbs: [list, watch]
  - apiGroups: [culvert.dev]
    resources: [maskingrules]
    verbs: [get, list, watch]
  - apiGroups: [culvert.dev]
    resources: [streamjobs/status, maskingrules/status]
    verbs: [patch]
  # It deletes one to give it another claim template.
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [configmaps, services]
    verbs: [get, create, patch]
  # It checks the Secrets that jobs name, and stores wrapped keys. It cannot list or change any.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create]
  # It annotates workers to hand them new rules, and deletes those of an old spec.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "culvert.name" . }}
  labels: {{- include "culvert.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "culvert.name" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "culvert.name" . }}
    namespace: {{ .Release.Namespace }}
