# The volume on which job.yaml's tasks leave their results, and an idle pod through which to fetch them.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: realm-results
spec:
  # Its file system must allow idmapped mounts, as every volume of a pod with hostUsers: false must.
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 5Gi }
---
apiVersion: v1
kind: Pod
metadata:
  name: realm-results
spec:
  automountServiceAccountToken: false
  hostUsers: false
  terminationGracePeriodSeconds: 1
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    seccompProfile: { type: RuntimeDefault }
  containers:
    - name: reader
      image: registry.example.com/realm-agent:1 # yours
      command: [sleep, infinity]
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: { drop: [ALL] }
        readOnlyRootFilesystem: true
      volumeMounts:
        - { name: results, mountPath: /results, readOnly: true }
  volumes:
    - { name: results, persistentVolumeClaim: { claimName: realm-results } }
