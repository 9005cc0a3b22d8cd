# A training job that is traced, with no change to its image. It is stored as NAMESPACE/train.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  template:
    spec:
      restartPolicy: Never
      initContainers:
        # It brings the command, the probe and their libraries. They need only glibc 2.28.
        - name: steptrace
          image: registry.example/steptrace:0.1.0
          command: [cp, -R, /opt/steptrace/bin, /opt/steptrace/lib, /steptrace]
          volumeMounts:
            - {name: steptrace, mountPath: /steptrace}
      containers:
        - name: train
          image: registry.example/train
          command: [/steptrace/bin/steptrace, run, --node-agent, --]
          args: [torchrun, --standalone, --nproc-per-node=gpu, train.py]
          env:
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            # Kubernetes gives a Job's pods this label. Another controller has its own.
            - name: NAME
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['job-name']"}}
            - {name: STEPTRACE_JOB, value: $(NAMESPACE)/$(NAME)}
            - {name: STEPTRACE_SOCKET, value: /run/steptrace/agent.sock}
          resources:
            limits: {nvidia.com/gpu: "8"}
          volumeMounts:
            - {name: steptrace, mountPath: /steptrace, readOnly: true}
            - {name: shm, mountPath: /dev/shm}
            # The node's agent. The pod needs no credentials.
            - {name: agent, mountPath: /run/steptrace, readOnly: true}
      volumes:
        - {name: steptrace, emptyDir: {}}
        # For NCCL and data loaders. steptrace needs none of it.
        - {name: shm, emptyDir: {medium: Memory}}
        - {name: agent, hostPath: {path: /run/steptrace, type: DirectoryOrCreate}}
