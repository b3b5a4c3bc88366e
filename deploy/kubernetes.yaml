apiVersion: v1
kind: Namespace
metadata:
  name: tidemark
  labels:
    # The baseline level refuses unconfined profiles. No container here is privileged.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tidemark
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: tidemark }
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  template:
    metadata:
      labels: { app.kubernetes.io/name: tidemark }
    spec:
      automountServiceAccountToken: false
      # The links of a service named tidemark would set TIDEMARK_PORT to a URL.
      enableServiceLinks: false
      # An unmasked /proc is allowed only in a pod with a user namespace of its own.
      hostUsers: false
      # The pause before stopping, worker.drainSeconds (25), and the 15 s in which a server then ends.
      terminationGracePeriodSeconds: 50
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: tidemark }
      containers:
        - name: tidemark
          image: tidemark
          envFrom:
            - secretRef: { name: tidemark }
          ports:
            - { name: http, containerPort: 7420 }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            # Bubblewrap makes a user namespace, mounts folders in it, and mounts a new /proc: one line for each.
            seccompProfile: { type: Unconfined }
            appArmorProfile: { type: Unconfined }
            procMount: Unmasked
          # The port opens after the migrations and the checks at start-up.
          startupProbe:
            httpGet: { path: /live, port: http }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /live, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /ready, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # Lets the service stop sending requests before SIGTERM starts the drain.
            preStop:
              sleep: { seconds: 5 }
          # Sandboxes count towards these.
          resources:
            requests: { cpu: "1", memory: 4Gi, ephemeral-storage: 20Gi }
            limits: { memory: 8Gi }
          volumeMounts:
            - { name: config, mountPath: /app/config, readOnly: true }
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: config
          configMap: { name: tidemark }
        # Only working copies and caches: losing it makes the next turns start cold.
        - name: data
          emptyDir: {}
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: tidemark
spec:
  selector: { app.kubernetes.io/name: tidemark }
  ports:
    - { name: http, port: 7420, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tidemark
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: tidemark }
