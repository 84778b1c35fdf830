{{- $name := include "ringwright.name" . -}}
{{- $image := printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ quote $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "ringwright.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  # A replica that finds its CRDs outdated is not ready, and the old ones go on working meanwhile.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "ringwright.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "ringwright.labels" . | nindent 8 }}
        # The NetworkPolicies of database pods admit pods with this.
        ringwright.dev/operator: "true"
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ quote $name }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ toJson . }}
        {{- end }}
      {{- end }}
      {{- range $field, $value := pick .Values "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with $value }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- if not .Values.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "ringwright.labels" . | nindent 20 }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: ringwright
          image: {{ quote $image }}
          args:
            - run
            - {{ printf "--launcher-image=%s" $image | quote }}
            - --lease={{ $name }}
            - --identity=$(POD_NAME)
            - --listen=:8080
            {{- range .Values.namespaces | default list | uniq | sortAlpha }}
            - --namespace={{ . }}
            {{- end }}
            {{- with .Values.controllerName }}
            - {{ include "ringwright.literal" (printf "--controller-name=%s" .) }}
            {{- end }}
            {{- if eq .Values.log.format "json" }}
            - --log-format=json
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            {{- with .Values.log.level }}
            - name: RUST_LOG
              value: {{ include "ringwright.literal" . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
          resources: {{ .Values.resources | default dict | toJson }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
