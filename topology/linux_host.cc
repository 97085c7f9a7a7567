#include "topology/linux_host.h"

#include <endian.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <memory>
#include <span>
#include <utility>

#include "spark/shortage.h"
#include "spark/text.h"
#include "topology/device_list.h"
#include "topology/files.h"
#include "topology/linux_interfaces.h"
#include "topology/pcie.h"

namespace spark::inline topology {
namespace {

// Files in a verbs port's folder. A device has either the ConnectX names or, after them, those of Soft-RoCE.
constexpr std::array kPacketCounters = {"counters/port_xmit_packets", "counters/port_rcv_packets",
                                        "hw_counters/sent_pkts", "hw_counters/rcvd_pkts"};
constexpr std::array kLossCounters = {
    "hw_counters/packet_seq_err",      "hw_counters/out_of_sequence",       "hw_counters/duplicate_request",
    "hw_counters/implied_nak_seq_err", "hw_counters/local_ack_timeout_err", "hw_counters/roce_adp_retrans",
    "hw_counters/completer_retry_err", "hw_counters/out_of_seq_request",    "hw_counters/rcvd_seq_err"};
constexpr std::array kCongestionCounters = {"hw_counters/np_cnp_sent", "hw_counters/rp_cnp_handled"};

std::string portFolder(const std::string& deviceFolder, int portNumber) {
  return format("%s/ports/%d/", deviceFolder.c_str(), portNumber);
}

// Verbs gives the lane speed and the width as one bit each. Speeds past NDR do not fit, but sysfs has them.
uint32_t wireMbps(const ibv_port_attr& port, const std::string& folder) {
  constexpr std::array<uint32_t, 8> kLaneMbps = {2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000};
  constexpr std::array<uint32_t, 5> kLanes = {1, 4, 8, 12, 2};
  const auto lookUp = [](std::span<const uint32_t> table, unsigned bit) {
    for (size_t at = 0; at < table.size(); ++at)
      if (bit == 1U << at) return table[at];
    return 0U;
  };
  const uint32_t reported = lookUp(kLaneMbps, port.active_speed) * lookUp(kLanes, port.active_width);
  return std::max(reported, static_cast<uint32_t>(readNumber(folder + "rate") * 1000));
}

HalfInfo::State stateOf(ibv_port_state state) {
  switch (state) {
    case IBV_PORT_ACTIVE:
    case IBV_PORT_ACTIVE_DEFER: return HalfInfo::State::kActive;
    case IBV_PORT_INIT:
    case IBV_PORT_ARMED: return HalfInfo::State::kInit;
    default: return HalfInfo::State::kDown;
  }
}

uint32_t mtuBytes(ibv_mtu mtu) { return mtu >= IBV_MTU_256 && mtu <= IBV_MTU_4096 ? 128U << mtu : 0; }

// From "32.0 GT/s PCIe". Not by strtod, which follows the host program's locale.
double transferRate(const std::string& text) {
  return static_cast<double>(numberAfter(text, "")) + static_cast<double>(numberAfter(text, ".")) / 10;
}

void addGids(const std::vector<ibv_gid_entry>& entries, const std::string& folder,
             const std::vector<Interface>& interfaces, HalfInfo& half) {
  for (const ibv_gid_entry& entry : entries) {
    const Address address = Address::fromV6(entry.gid.raw);
    if (entry.port_num != half.portNumber || address == Address{}) continue;
    const GidType roce = entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? GidType::kRoceV2 : GidType::kRoceV1;
    const std::string netdev = readText(folder + "gid_attrs/ndevs/" + std::to_string(entry.gid_index));
    if (half.interface.empty()) half.interface = netdev;
    // An index from another network namespace may belong to an unrelated interface in ours.
    const bool foreign = std::any_of(interfaces.begin(), interfaces.end(), [&](const Interface& seen) {
      return seen.index == entry.ndev_ifindex && !netdev.empty() && seen.name != netdev;
    });
    half.gids.push_back(
        {entry.gid_index, {address, half.infiniBand ? GidType::kInfiniBand : roce}, foreign ? 0 : entry.ndev_ifindex});
  }
}

// The PCI function's own netdev for this verbs port. The GIDs may name another, such as a bond.
std::string physicalNetdev(const std::string& netFolder, const HalfInfo& half) {
  if (!half.interface.empty() && fileExists(netFolder + half.interface)) return half.interface;
  for (const std::string& name : listFolder(netFolder))
    if (readNumber(netFolder + name + "/dev_port") + 1 == half.portNumber) return name;
  return "";
}

void addHardware(const std::string& deviceFolder, HalfInfo& half) {
  const std::string function = deviceFolder + "/device";
  if (const std::string name = linkTargetName(function); isPciAddress(name)) half.pciAddress = name;
  half.pcieGts = transferRate(readText(function + "/current_link_speed"));
  half.pcieWidth = static_cast<uint32_t>(readNumber(function + "/current_link_width"));

  const std::string netdev = physicalNetdev(function + "/net/", half);
  if (!netdev.empty()) {
    half.switchId = readText(function + "/net/" + netdev + "/phys_switch_id");
    half.portName = readText(function + "/net/" + netdev + "/phys_port_name");
  }
  if (half.interface.empty()) half.interface = netdev.empty() ? readText(deviceFolder + "/parent") : netdev;
}

// ConnectX gives its netdev's carrier as the port's state. Soft-RoCE may give what it was told a second ago.
bool softRoceLostCarrier(const std::string& deviceFolder, const std::string& root) {
  const std::string netdev = readText(deviceFolder + "/parent");
  return !netdev.empty() && readText(root + "/sys/class/net/" + netdev + "/carrier") == "0";
}

// An SR-IOV function's GUID is 0 until someone sets it, and a half's key is made from its GUID.
uint64_t standInGuid(const HostSnapshot& host, const HalfInfo& half) {
  return std::hash<std::string>{}(host.bootId + " " + (half.pciAddress.empty() ? half.name : half.pciAddress));
}

// An error that is the device's own, and not a shortage, becomes the reason why it cannot be used.
std::string problemOf(const std::string& name, const char* what, int error) {
  throwIfShortage(name + " " + what, error);
  return what + (": " + errorText(error));
}

// Returns why the device cannot be used, or nothing.
std::string addHalves(Verbs& verbs, ibv_context* context, const std::string& name, const std::string& root,
                      HostSnapshot& host) {
  ibv_device_attr attributes{};
  std::vector<ibv_gid_entry> gids;
  if (const int error = verbs.queryDevice(context, &attributes)) return problemOf(name, "cannot be queried", error);
  if (const int error = verbs.queryGids(context, &gids)) return problemOf(name, "gives no GID table", error);
  std::sort(gids.begin(), gids.end(), [](const auto& a, const auto& b) { return a.gid_index < b.gid_index; });

  const std::string deviceFolder = folderOf(*context->device, name);
  std::string problem;
  for (int number = 1; number <= attributes.phys_port_cnt; ++number) {
    ibv_port_attr port{};
    if (const int error = verbs.queryPort(context, static_cast<uint8_t>(number), &port)) {
      problem = problemOf(name, "has a port that cannot be queried", error);
      continue;
    }
    const std::string folder = portFolder(deviceFolder, number);
    HalfInfo half{.name = name,
                  .portNumber = static_cast<uint8_t>(number),
                  .nodeGuid = be64toh(attributes.node_guid),
                  .systemImageGuid = be64toh(attributes.sys_image_guid),
                  .infiniBand = port.link_layer != IBV_LINK_LAYER_ETHERNET,
                  .state = softRoceLostCarrier(deviceFolder, root) ? HalfInfo::State::kDown : stateOf(port.state),
                  .mtu = mtuBytes(port.active_mtu),
                  .wireMbps = wireMbps(port, folder),
                  .lid = port.lid};
    addGids(gids, folder, host.interfaces, half);
    addHardware(deviceFolder, half);
    if (half.nodeGuid == 0) half.nodeGuid = standInGuid(host, half);
    host.halves.push_back(std::move(half));
  }
  return problem;
}

std::string addDevice(Verbs& verbs, ibv_device& device, std::span<ibv_context* const> open, const std::string& root,
                      HostSnapshot& host) {
  if (device.transport_type != IBV_TRANSPORT_IB) return "is neither RoCE nor InfiniBand";
  const auto close = [&verbs](ibv_context* opened) { verbs.closeDevice(opened); };
  const auto held = std::ranges::find(open, &device, &ibv_context::device);
  const std::unique_ptr<ibv_context, decltype(close)> own(held == open.end() ? verbs.openDevice(&device) : nullptr,
                                                          close);
  if (const int error = errno; held == open.end() && !own) return problemOf(device.name, "cannot be opened", error);

  // A rename in the middle would leave the half without its PCIe link and its port.
  constexpr int kMostRenames = 3;
  const size_t before = host.halves.size();
  std::string name = currentName(device);
  for (int renames = 0;; renames++) {
    std::string problem = addHalves(verbs, own ? own.get() : *held, name, root, host);
    const std::string scanned = std::exchange(name, currentName(device));
    if (scanned == name || renames == kMostRenames) return problem;
    host.halves.resize(before);
  }
}

std::string hostName() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "unknown";
}

bool hasDeviceFiles(const std::string& root) {
  const std::vector<std::string> names = listFolder(root + "/dev/infiniband");
  return std::any_of(names.begin(), names.end(), [](const std::string& name) { return name.starts_with("uverbs"); });
}

bool hasNicOnPciBus(const std::string& root) {
  const std::string folder = root + "/sys/bus/pci/devices/";
  const std::vector<std::string> functions = listFolder(folder);
  return std::any_of(functions.begin(), functions.end(), [&](const std::string& function) {
    const bool mellanox = readText(folder + function + "/vendor") == "0x15b3";
    return mellanox && readText(folder + function + "/class").starts_with("0x02");  // a network controller
  });
}

std::optional<uint64_t> memlockBytes() {
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
  return limit.rlim_cur;
}

bool hasIpcLock(const std::string& root) {
  // The capability lifts the limit only in the first user namespace, which alone maps every user id.
  const std::string userIds = readText(root + "/proc/self/uid_map");
  if (!userIds.empty() && !userIds.ends_with(" 4294967295")) return false;
  return (numberAfter(readText(root + "/proc/self/status"), "CapEff:", 16) >> CAP_IPC_LOCK & 1) != 0;
}

uint64_t sumCounters(const std::string& folder, std::span<const char* const> names) {
  uint64_t sum = 0;
  for (const char* name : names) sum += readNumber(folder + name);
  return sum;
}

}  // namespace

LinuxHost::LinuxHost(Verbs* verbs, std::string verbsError, std::string root)
    : verbs_(verbs), verbsError_(std::move(verbsError)), root_(std::move(root)) {}

HostSnapshot LinuxHost::scan(std::span<ibv_context* const> open) {
  HostSnapshot host{.name = hostName(),
                    .bootId = readText(root_ + "/proc/sys/kernel/random/boot_id"),
                    .verbsError = verbsError_,
                    .interfaces = readInterfaces(root_),
                    .sysfsDevices = listFolder(root_ + "/sys/class/infiniband"),
                    .hasDeviceFiles = hasDeviceFiles(root_),
                    .hasNicOnPciBus = hasNicOnPciBus(root_),
                    .memlockBytes = memlockBytes(),
                    .hasIpcLock = hasIpcLock(root_)};
  for (ibv_device* device : DeviceList(verbs_)) {
    const std::string problem = addDevice(*verbs_, *device, open, root_, host);
    if (!problem.empty()) host.unusableDevices.push_back(currentName(*device) + " " + problem);
  }
  return host;
}

std::optional<HalfCounters> LinuxHost::counters(const HalfInfo& half) {
  for (const ibv_device* device : DeviceList(verbs_)) {
    const std::string name = currentName(*device);
    if (half.name != name) continue;
    const std::string folder = portFolder(folderOf(*device, name), half.portNumber);
    if (std::ranges::none_of(kLossCounters, [&](const char* file) { return fileExists(folder + file); })) break;
    return HalfCounters{.packets = sumCounters(folder, kPacketCounters),
                        .lossEvents = sumCounters(folder, kLossCounters),
                        .congestionEvents = sumCounters(folder, kCongestionCounters)};
  }
  return std::nullopt;
}

}  // namespace spark::inline topology
