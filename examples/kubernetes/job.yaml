# Three ranks that go on when a pod dies, take its replacement back, and save when they are stopped.
# docs/clusters.md explains it. It has not been run on a real Kubernetes.
apiVersion: v1
kind: Secret
metadata:
  name: train
stringData:
  secret: "" # Put the output of `openssl rand -hex 16` here. Ranks do not start without it.
---
# The number of founders. It is not in the Job, whose template cannot be changed, because a scale-down must lower it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: train
data:
  world-size: "3"
---
# Gives the pods their names, such as train-0.train.
apiVersion: v1
kind: Service
metadata:
  name: train
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    job-name: train
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: train
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 1Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  backoffLimit: 100 # Every kill and every preemption counts.
  podReplacementPolicy: Failed # So that a name never stands for both a pod and its replacement.
  template:
    spec:
      subdomain: train
      restartPolicy: OnFailure
      terminationGracePeriodSeconds: 40 # More than MUSTER_GRACE_PERIOD.
      containers:
        - name: train
          image: train:1 # Where you have pushed it.
          resources:
            requests: { cpu: "1", memory: 2Gi }
            limits: { memory: 2Gi }
          # Without a shell, so that SIGTERM reaches the JVM.
          command:
            - java
            - --enable-native-access=ALL-UNNAMED
            - -XX:MaxRAMPercentage=50
            - -cp
            - /srv/app/*
            - io.muster.examples.Preemptible # Your main class, and its arguments.
            - /srv/checkpoints/train
            - "100000"
          env:
            - name: RANK
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - name: WORLD_SIZE
              valueFrom:
                configMapKeyRef:
                  name: train
                  key: world-size
            - name: MUSTER_RENDEZVOUS
              value: tcp://train-0.train:29500
            - name: MUSTER_JOINING
              value: auto
            - name: MUSTER_GRACE_PERIOD
              value: 30s
            - name: MUSTER_SECRET
              valueFrom:
                secretKeyRef:
                  name: train
                  key: secret
          volumeMounts:
            - name: shm
              mountPath: /dev/shm
            - name: checkpoints
              mountPath: /srv/checkpoints
      volumes:
        - name: shm # For several ranks in one pod, and for the tensor store. The default is 64 MB.
          emptyDir:
            medium: Memory
            sizeLimit: 1Gi
        - name: checkpoints
          persistentVolumeClaim:
            claimName: train
