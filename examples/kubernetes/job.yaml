# Three ranks that go on when a pod dies, take its replacement back, and save when they are stopped.
# docs/clusters.md explains it. It has not been run on a real Kubernetes.
apiVersion: v1
kind: Secret
metadata:
  name: train
stringData:
  secret: "" # Put the output of `openssl rand -hex 16` here. Ranks do not start without it.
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
  template:
    spec:
      subdomain: train
      restartPolicy: OnFailure
      terminationGracePeriodSeconds: 40 # More than MUSTER_GRACE_PERIOD.
      containers:
        - name: train
          image: train:latest
          # Without a shell, so that SIGTERM reaches the JVM.
          command:
            - java
            - --enable-native-access=ALL-UNNAMED
            - -cp
            - /srv/app/*
            - io.muster.examples.Preemptible
            - /srv/checkpoints/train
            - "100000"
          env:
            - name: RANK
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - name: WORLD_SIZE
              value: "3"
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
