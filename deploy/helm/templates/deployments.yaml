{{- range $role := list "coordinator" "worker" "gateway" }}
{{- $it := list $ $role }}
{{- $own := get $.Values $role }}
{{- $isWorker := eq $role "worker" }}
{{- $hasCertificate := and $.Values.tls.enabled (not $isWorker) }}
{{- $scheme := ternary "HTTPS" "HTTP" $hasCertificate }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "lathe.metadata" $it | nindent 2 }}
spec:
  {{- if not (and $isWorker $.Values.keda.enabled) }}
  replicas: {{ $own.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels:
      {{- include "lathe.selector" $it | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "lathe.selector" $it | nindent 8 }}
      annotations: {{ toJson $own.podAnnotations }}
    spec:
      # After any drain, a process needs a few seconds to hand work back and send its last spans.
      terminationGracePeriodSeconds: {{ add ($own.drainSeconds | default 0) ($own.noticeSeconds | default 0) 15 }}
      automountServiceAccountToken: false
      # A Service whose name starts with "lathe" would add LATHE_ variables.
      enableServiceLinks: false
      imagePullSecrets: {{ toJson $.Values.image.pullSecrets }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: {{ $role }}
          image: "{{ $.Values.image.repository }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}"
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: [{{ $role }}]
          env:
            {{- include "lathe.environment" $it | trim | nindent 12 }}
          envFrom: {{ toJson $own.envFrom }}
          ports:
            - { name: http, containerPort: {{ $own.httpPort }} }
            {{- with $own.grpcPort }}
            - { name: grpc, containerPort: {{ . }} }
            {{- end }}
          # A service that is down makes a pod unready, and never restarts it.
          livenessProbe:
            httpGet: { path: /healthz, port: http, scheme: {{ $scheme }} }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http, scheme: {{ $scheme }} }
            periodSeconds: 5
            timeoutSeconds: 3
          resources: {{ toJson $own.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            {{- if $hasCertificate }}
            - { name: tls, mountPath: /etc/lathe/tls, readOnly: true }
            {{- end }}
            {{- if $.Values.ca.existingSecret }}
            - { name: ca, mountPath: /etc/lathe/ca, readOnly: true }
            {{- end }}
      volumes:
        - { name: tmp, emptyDir: {} }
        {{- if $hasCertificate }}
        - name: tls
          secret: { secretName: {{ quote $.Values.tls.existingSecret }}, defaultMode: 0440 }
        {{- end }}
        {{- with $.Values.ca.existingSecret }}
        - name: ca
          secret:
            secretName: {{ quote . }}
            items: [{ key: {{ quote $.Values.ca.key }}, path: ca.crt }]
        {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "lathe.selector" $it | nindent 14 }}
      nodeSelector: {{ toJson $own.nodeSelector }}
      tolerations: {{ toJson $own.tolerations }}
      affinity: {{ toJson $own.affinity }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "lathe.metadata" $it | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "lathe.selector" $it | nindent 6 }}
{{- end }}
