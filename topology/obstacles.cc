#include "topology/obstacles.h"

#include "spark/text.h"
#include "topology/hca_list.h"
#include "topology/wording.h"

namespace spark::inline topology {
namespace {

constexpr size_t kMaxDetail = 160;

Finding obstacle(Cause cause, std::string evidence, std::string remedy, std::vector<Subject> subjects = {}) {
  return {cause, std::move(subjects), std::move(evidence), "this host cannot use RDMA", std::move(remedy)};
}

Finding explainNoDevice(const HostSnapshot& host) {
  if (!host.sysfsDevices.empty() && !host.hasDeviceFiles)
    return obstacle(Cause::kNoDeviceFiles, "RDMA devices exist but /dev/infiniband is missing, as in a container",
                    "start the container with --device /dev/infiniband (on a bare host, run modprobe ib_uverbs)");
  if (!host.unusableDevices.empty())
    return obstacle(Cause::kDeviceUnusable,
                    "no RDMA device is usable (" + bounded(listSome(host.unusableDevices, 2), kMaxDetail) + ")",
                    "give the job a RoCE or InfiniBand device, and permission to open /dev/infiniband/uverbs*");
  if (!host.sysfsDevices.empty())
    return obstacle(Cause::kNoProvider,
                    "libibverbs has no driver for " + bounded(listSome(host.sysfsDevices, 2), kMaxDetail),
                    "install ibverbs-providers");
  if (host.hasNicOnPciBus)
    return obstacle(Cause::kNicWithoutDriver,
                    "there is no RDMA device although the NIC is on the PCI bus, so its driver is not loaded or its "
                    "firmware is stuck",
                    "run modprobe mlx5_ib, and if dmesg shows mlx5 errors, power-cycle or reflash the firmware");
  return obstacle(Cause::kNoCable, "there is no RDMA device, which is normal on a Spark that has no QSFP cable",
                  "plug in a QSFP cable and power on its other end");
}

Finding explainNoPortUp(const HostSnapshot& host) {
  std::vector<std::string> names;
  std::vector<Subject> subjects;
  for (const HalfInfo& half : host.halves) {
    if (half.infiniBand && half.state == HalfInfo::State::kInit)
      return obstacle(Cause::kNoSubnetManager,
                      "InfiniBand port " + printable(halfName(half)) + " is in INIT, waiting for a subnet manager",
                      "start opensm on one host");
    names.push_back(halfName(half));
    subjects.push_back({host.name, names.back()});
  }
  return obstacle(Cause::kPortsDown, "all RDMA ports are down (" + bounded(listSome(names, 4), kMaxDetail) + ")",
                  "check the cable and its other end, and bring the interfaces up with ip link set", subjects);
}

}  // namespace

std::optional<Finding> obstacleFinding(const HostSnapshot& host) {
  if (!host.verbsError.empty())
    return obstacle(Cause::kNoLibibverbs, "libibverbs cannot be used (" + bounded(host.verbsError, kMaxDetail) + ")",
                    "install libibverbs1 and ibverbs-providers");
  if (host.halves.empty()) return explainNoDevice(host);
  if (std::any_of(host.halves.begin(), host.halves.end(), isUp)) return std::nullopt;
  return explainNoPortUp(host);
}

std::string findObstacle(const HostSnapshot& host) {
  const std::optional<Finding> finding = obstacleFinding(host);
  return finding ? Warning(finding->cause, finding->evidence, finding->remedy).text() : "";
}

std::string memlockAdvice(const HostSnapshot& host) {
  if (host.hasIpcLock || !host.memlockBytes) return "";
  constexpr uint64_t kKiB = 1024;
  const uint64_t kiB = *host.memlockBytes / kKiB;
  const std::string limit = kiB >= kKiB ? std::to_string(kiB / kKiB) + " MiB" : std::to_string(kiB) + " KiB";
  return Warning(Cause::kMemlockLow, "the memlock limit is " + limit + ", and a buffer counts once for each half",
                 "raise the limit with ulimit -l unlimited, or start the container with --ulimit memlock=-1")
      .text();
}

}  // namespace spark::inline topology
