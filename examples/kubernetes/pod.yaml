# The flags of `spark-net docker-args`, for a Spark with the .deb. See docs/launchers.md.
apiVersion: v1
kind: Pod
metadata:
  name: spark-net-doctor
spec:
  restartPolicy: Never
  hostNetwork: true
  hostIPC: true
  dnsPolicy: ClusterFirstWithHostNet
  containers:
    - name: doctor
      image: nvcr.io/nvidia/vllm:26.08-py3
      command: [spark-net, doctor]
      resources:
        limits:
          nvidia.com/gpu: 1
      # A pod has no --device or --ulimit. This gives it the host's devices, and lets it pin memory.
      securityContext:
        privileged: true
      env:
        - {name: NCCL_NET_PLUGIN, value: spark}
        - {name: NCCL_NET, value: spark}
        - {name: NCCL_SOCKET_IFNAME, value: enP7s7}
        - {name: GLOO_SOCKET_IFNAME, value: enP7s7}
      volumeMounts:
        - {name: library, mountPath: /usr/lib/aarch64-linux-gnu/libnccl-net-spark.so, readOnly: true}
        - {name: command, mountPath: /usr/bin/spark-net, readOnly: true}
  volumes:
    - {name: library, hostPath: {path: /usr/lib/aarch64-linux-gnu/libnccl-net-spark.so, type: File}}
    - {name: command, hostPath: {path: /usr/bin/spark-net, type: File}}
