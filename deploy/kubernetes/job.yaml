# Runs one agent for each task, each in a pod with a Realm session of its own.
# docs/kubernetes.md says how to make the ConfigMap realm-tasks and the Secrets.
# Set the lines marked "yours".
apiVersion: batch/v1
kind: Job
metadata:
  name: realm
spec:
  completionMode: Indexed
  completions: 20 # yours: the number of tasks
  parallelism: 4 # yours: how many run at once
  # A task that fails is not paid for twice, and stops no other. One that lost its node runs again.
  backoffLimitPerIndex: 0
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{ type: DisruptionTarget }]
  template:
    spec:
      restartPolicy: Never
      activeDeadlineSeconds: 7200 # yours: how long a task may take
      automountServiceAccountToken: false
      enableServiceLinks: false
      # No user of the pod is a user of the node.
      hostUsers: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        - name: prepare
          image: &image registry.example.com/realm-agent:1 # yours
          command: [realm-task, prepare]
          args: [https://git.example.com/project.git, main] # yours: the repository, and a branch, tag or commit
          env:
            - { name: HOME, value: /git }
            - &podName { name: POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            readOnlyRootFilesystem: true
          resources: &resources # yours: these bound the session
            requests: { cpu: 250m, memory: 512Mi }
            limits: { cpu: "2", memory: 4Gi }
          volumeMounts:
            - { name: work, mountPath: /work }
            - { name: tasks, mountPath: /tasks }
            - { name: git, mountPath: /git }
            - { name: results, mountPath: /results }
      containers:
        - name: task
          image: *image
          command: [realm-task, run]
          args: [claude, --yolo, --, --print] # yours: the agent, which gets the task on stdin
          workingDir: /work/project
          env:
            - { name: HOME, value: /work/home }
            - *podName
          # Realm reads the key here, and gives the sandbox a stand-in.
          envFrom:
            - secretRef: { name: realm-keys }
          # The pod is Ready once its session is.
          startupProbe:
            exec: { command: [test, -s, /results/session.json] }
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 60
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            readOnlyRootFilesystem: true
            # Realm needs these three to make the sandbox, inside which its own filter and masks apply.
            procMount: Unmasked
            seccompProfile: { type: Unconfined }
            appArmorProfile: { type: Unconfined }
          resources: *resources
          volumeMounts:
            - { name: work, mountPath: /work }
            - { name: tmp, mountPath: /tmp }
            - { name: tasks, mountPath: /tasks }
            - { name: policy, mountPath: /work/home/.config/realm }
            - { name: results, mountPath: /results, subPathExpr: $(POD_NAME) }
            # Each line goes straight to the volume, so a pod that is killed leaves its log too.
            - { name: results, mountPath: /work/home/.local/state/realm/audit, subPathExpr: $(POD_NAME)/audit }
      volumes:
        - { name: work, emptyDir: { sizeLimit: 20Gi } }
        - { name: tmp, emptyDir: { sizeLimit: 1Gi } }
        - { name: tasks, configMap: { name: realm-tasks } }
        - { name: policy, configMap: { name: realm-policy } }
        - { name: git, secret: { secretName: realm-git, optional: true } }
        - { name: results, persistentVolumeClaim: { claimName: realm-results } }
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: realm-policy
data:
  # Yours. The agent reaches its model, and besides that only what egressAllow lists.
  # memoryBytes is below the pod's limit, so that one greedy process fails without ending the pod.
  policy.json: |
    {
      "mode": "fail-closed",
      "writeGate": "required",
      "shellEnabled": true,
      "workspaceRoots": ["/work/project"],
      "envFiles": "standIn",
      "egressAllow": [{ "host": "packages.example.com", "port": 443 }],
      "limits": { "pids": 2048, "memoryBytes": 3221225472 }
    }
