#include "topology/obstacles.h"

#include "spark/text.h"
#include "topology/hca_list.h"
#include "topology/wording.h"

namespace spark {
namespace {

constexpr size_t kMaxDetail = 160;

std::string explainNoDevice(const HostSnapshot& host) {
  if (!host.sysfsDevices.empty() && !host.hasDeviceFiles)
    return "RDMA devices exist but /dev/infiniband is missing, as in a container; start the container with "
           "--device /dev/infiniband (on a bare host, run modprobe ib_uverbs)";
  if (!host.unusableDevices.empty())
    return "no RDMA device is usable (" + bounded(listSome(host.unusableDevices, 2), kMaxDetail) +
           "); the job needs a RoCE or InfiniBand device, and permission to open /dev/infiniband/uverbs*";
  if (!host.sysfsDevices.empty())
    return "libibverbs has no driver for " + bounded(listSome(host.sysfsDevices, 2), kMaxDetail) +
           "; install ibverbs-providers";
  if (host.hasNicOnPciBus)
    return "there is no RDMA device although the NIC is on the PCI bus, so its driver is not loaded or its firmware "
           "is stuck; run modprobe mlx5_ib, and if dmesg shows mlx5 errors, power-cycle or reflash the firmware";
  return "there is no RDMA device, and a Spark's NIC leaves the PCI bus when it has no cable; plug in a QSFP cable "
         "and power on its other end";
}

std::string explainNoPortUp(const HostSnapshot& host) {
  std::vector<std::string> names;
  for (const HalfInfo& half : host.halves) {
    if (half.infiniBand && half.state == HalfInfo::State::kInit)
      return "InfiniBand port " + printable(halfName(half)) +
             " is in INIT, waiting for a subnet manager; start opensm on one host";
    names.push_back(halfName(half));
  }
  return "all RDMA ports are down (" + bounded(listSome(names, 4), kMaxDetail) +
         "); check the cable and its other end, and bring the interfaces up with ip link set";
}

}  // namespace

std::string findObstacle(const HostSnapshot& host) {
  if (!host.verbsError.empty())
    return "libibverbs cannot be used (" + bounded(host.verbsError, kMaxDetail) +
           "); install libibverbs1 and ibverbs-providers";
  if (host.halves.empty()) return explainNoDevice(host);
  return std::any_of(host.halves.begin(), host.halves.end(), isUp) ? "" : explainNoPortUp(host);
}

std::string memlockAdvice(const HostSnapshot& host) {
  if (host.hasIpcLock || !host.memlockBytes) return "";
  constexpr uint64_t kKiB = 1024;
  const uint64_t kiB = *host.memlockBytes / kKiB;
  const std::string limit = kiB >= kKiB ? std::to_string(kiB / kKiB) + " MiB" : std::to_string(kiB) + " KiB";
  return "the memlock limit is " + limit +
         ", and a buffer counts once for each half; raise it with ulimit -l unlimited, or start the container with "
         "--ulimit memlock=-1";
}

}  // namespace spark
