# The pods start once the Secret bundle-server exists. Its keys become their
# environment: BUNDLECTL_CATALOG, and BUNDLECTL_TRUST or cloud credentials if
# need be. A registry's password goes in the docker-registry Secret
# bundle-server-registry.
apiVersion: v1
kind: Namespace
metadata:
  name: bundle-server
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: bundle-server
  namespace: bundle-server
automountServiceAccountToken: false
---
apiVersion: v1
kind: Service
metadata:
  name: bundle-server
  namespace: bundle-server
spec:
  selector: {app.kubernetes.io/name: bundle-server}
  ports:
  - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: bundle-server
  namespace: bundle-server
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: bundle-server}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: bundle-server
  namespace: bundle-server
  labels: {app.kubernetes.io/name: bundle-server}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: bundle-server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: bundle-server}
    spec:
      serviceAccountName: bundle-server
      terminationGracePeriodSeconds: 45
      nodeSelector: {kubernetes.io/os: linux}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app.kubernetes.io/name: bundle-server}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: server
        image: bundle-server:0.2.0
        args: ["--listen=:8080", "--log-format=json", "--shutdown-delay=5s"]
        env:
        - {name: DOCKER_CONFIG, value: /etc/docker}
        envFrom:
        - secretRef: {name: bundle-server}
        ports:
        - {name: http, containerPort: 8080}
        livenessProbe:
          httpGet: {port: http, path: /healthz}
        readinessProbe:
          httpGet: {port: http, path: /readyz}
          periodSeconds: 2
        resources: # the default cache of 256 MiB, and what the server needs beside it
          requests: {cpu: 100m, memory: 128Mi}
          limits: {memory: 512Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: tmp, mountPath: /tmp}
        - {name: registry, mountPath: /etc/docker, readOnly: true}
      volumes:
      - {name: tmp, emptyDir: {}}
      - name: registry
        secret:
          secretName: bundle-server-registry
          optional: true
          items:
          - {key: .dockerconfigjson, path: config.json}
