# The cache needs a volume with working flock and SQLite locks, such as a block device.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: bisector
spec:
  schedule: "0 1 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 23400
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext: {runAsNonRoot: true, fsGroup: 1000, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: sweep
              image: registry.example.org/bisector:latest
              # Exit status 1 does not mean that the job failed.
              command: [sh, -c]
              args:
                - |
                  bisector sweep --budget 6h & trap 'kill $!; wait $!' TERM
                  wait $!; test $? -le 1
              env:
                - name: BISECTOR_WEBHOOK
                  valueFrom: {secretKeyRef: {name: bisector, key: webhook, optional: true}}
              securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
              # Builds are sized to fit the limit. If they exceed it all the same, Kubernetes kills
              # the whole container, and the next sweep goes on from there.
              resources: {requests: {cpu: "2", memory: 4Gi}, limits: {memory: 4Gi}}
              volumeMounts:
                - {name: cache, mountPath: /cache}
                - {name: out, mountPath: /out}
          volumes:
            - {name: cache, persistentVolumeClaim: {claimName: bisector-cache}}
            - {name: out, persistentVolumeClaim: {claimName: bisector-out}}
