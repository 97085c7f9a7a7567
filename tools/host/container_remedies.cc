#include "tools/host/container_remedies.h"

#include <array>

namespace spark::inline tools {

const char* containerRemedy(Place place, Lack lack) {
  // For Docker, a rootless container and a pod.
  static constexpr std::array<std::array<const char*, 3>, 6> kRemedies{{
      {"start the container with --device /dev/infiniband",
       "start the container with --device /dev/infiniband; your user must be allowed to open those files on the host",
       "request the RDMA devices from a device plugin, or mount /dev/infiniband as a hostPath in a privileged pod"},
      {"start the container with --network host, or give it a macvlan network on each half",
       "start the container with podman run --network host; rootless Docker cannot see the host's interfaces",
       "set hostNetwork: true in the pod, or attach a macvlan network on each half"},
      {"start the container with --ulimit memlock=-1",
       "a rootless container cannot exceed its user's own limit, so remove that limit on the host, log in again, and "
       "then start the container with --ulimit memlock=-1",
       "add IPC_LOCK to securityContext.capabilities.add of the container"},
      {"start the container with --device /dev/cpu_dma_latency, as spark-net docker-args does, and run the job as root",
       "give your group write access to it on the host, and start the container with --device /dev/cpu_dma_latency "
       "and, in Podman, --group-add keep-groups",
       "mount /dev/cpu_dma_latency as a hostPath in a privileged pod, and run the job as root"},
      {"start the container with the flags that spark-net docker-args prints",
       "start the container with the flags that spark-net docker-args prints",
       "copy the library into the image, or mount it as a hostPath in the image's folder of libraries"},
      {"the image or launcher sets it, so override that with docker run -e",
       "the image or launcher sets it, so override that with -e when you start the container",
       "the image or the pod sets it, so override that under env: in the pod"},
  }};
  return kRemedies.at(static_cast<size_t>(lack)).at(static_cast<size_t>(place) - 1);
}

}  // namespace spark::inline tools
