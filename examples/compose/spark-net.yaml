# The flags of `spark-net docker-args`, for a Spark with the .deb. Extend this service: see docs/launchers.md.
services:
  spark-net:
    network_mode: host
    ipc: host
    gpus: all
    volumes:
      - type: bind
        source: /usr/lib/aarch64-linux-gnu/libnccl-net-spark.so
        target: /usr/lib/aarch64-linux-gnu/libnccl-net-spark.so
        read_only: true
      - type: bind
        source: /usr/bin/spark-net
        target: /usr/bin/spark-net
        read_only: true
    devices:
      - /dev/infiniband
      - /dev/cpu_dma_latency
    ulimits:
      memlock: -1
    environment:
      NCCL_NET_PLUGIN: spark
      NCCL_NET: spark
      NCCL_SOCKET_IFNAME: enP7s7
      GLOO_SOCKET_IFNAME: enP7s7
