FROM nvcr.io/nvidia/pytorch:25.10-py3
COPY libnccl-net-spark.so /usr/lib/
ENV NCCL_NET_PLUGIN=spark NCCL_NET=spark
