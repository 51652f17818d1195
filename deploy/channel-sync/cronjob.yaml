# Runs "bundlectl channel sync" every ten minutes. Edit the ChannelSpec and the
# address of Prometheus below. The jobs start once the Secret channel-sync exists.
# Its keys become their environment: BUNDLECTL_CATALOG, and if need be BUNDLECTL_KEY
# (the PEM), BUNDLECTL_PROMETHEUS_TOKEN and cloud credentials. A registry's password
# goes in the docker-registry Secret channel-sync-registry.
apiVersion: v1
kind: Namespace
metadata:
  name: channel-sync
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: channel-sync
  namespace: channel-sync
automountServiceAccountToken: false
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: channel-sync
  namespace: channel-sync
data:
  stable.yaml: |
    apiVersion: bundlectl.dev/v1
    kind: ChannelSpec
    name: stable
    from: alpha
    soak: 3d
    rollout: {steps: [5, 25, 100], wait: 2h, maxFailed: 0, onFailure: halt}
    addons:
    - name: heartbeat
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: channel-sync
  namespace: channel-sync
spec:
  schedule: "*/10 * * * *"
  concurrencyPolicy: Forbid
  # The job that halts a rollout fails, and its log says why.
  failedJobsHistoryLimit: 5
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 540
      ttlSecondsAfterFinished: 86400
      template:
        metadata:
          labels: {app.kubernetes.io/name: channel-sync}
        spec:
          serviceAccountName: channel-sync
          restartPolicy: Never
          nodeSelector: {kubernetes.io/os: linux}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile: {type: RuntimeDefault}
          containers:
          - name: sync
            image: bundlectl:0.2.0
            args:
            - channel
            - sync
            - --file=/etc/channel-sync/stable.yaml
            - --prometheus=http://prometheus-operated.monitoring:9090
            env:
            - {name: DOCKER_CONFIG, value: /etc/docker}
            envFrom:
            - secretRef: {name: channel-sync}
            resources:
              requests: {cpu: 50m, memory: 128Mi}
              limits: {memory: 1Gi}
            securityContext:
              allowPrivilegeEscalation: false
              readOnlyRootFilesystem: true
              capabilities: {drop: [ALL]}
            volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: spec, mountPath: /etc/channel-sync, readOnly: true}
            - {name: registry, mountPath: /etc/docker, readOnly: true}
          volumes:
          - {name: tmp, emptyDir: {}}
          - name: spec
            configMap: {name: channel-sync}
          - name: registry
            secret:
              secretName: channel-sync-registry
              optional: true
              items:
              - {key: .dockerconfigjson, path: config.json}
