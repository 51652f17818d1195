# Each cluster gets this version or 1.0.0, whichever is the newest that it can run.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: heartbeat
  namespace: kube-system
spec:
  schedule: "0 * * * *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          containers:
            - name: heartbeat
              image: busybox:1.37
              command: [date]
