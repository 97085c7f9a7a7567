// What sysfs and procfs say about halves, interfaces and the system, beyond what the plugin reads.
#include <net/if.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <sstream>

#include "settings/values.h"
#include "tools/cluster/child.h"
#include "tools/host/readers.h"
#include "topology/counters.h"
#include "topology/files.h"
#include "topology/findings.h"
#include "topology/wording.h"
#include "transport/os/cpu_latency.h"

namespace spark::inline tools {
namespace {

std::optional<uint64_t> labelledNumber(const std::string& text, const std::string& label) {
  return text.find(label) == std::string::npos ? std::nullopt : std::optional(numberAfter(text, label));
}

// NetworkManager keeps each device's state in a file named after its index.
std::string connectionOf(const Interface& interface, const std::string& root) {
  const std::string label = "connection-uuid=";
  for (const std::string& line :
       splitLines(readText(root + "/run/NetworkManager/devices/" + std::to_string(interface.index))))
    if (line.starts_with(label)) return line.substr(label.size());
  return "";
}

// Only root may read netplan's own files, but anyone may see the names of what it generates.
bool isInNetplan(const std::string& name, const std::string& root, const std::string& profiles) {
  return fileExists(root + "/run/systemd/network/10-netplan-" + name + ".network") ||
         fileExists(root + "/run/NetworkManager/system-connections/netplan-" + name + ".nmconnection") ||
         profiles.find(":netplan-" + name + ":") != std::string::npos;
}

// NetworkManager makes one up in /run for an interface that has none. On Ubuntu it saves the others through netplan.
bool isSavedProfile(const std::string& uuid, const std::string& profiles) {
  return std::ranges::any_of(splitLines(profiles), [&](const std::string& line) {
    return line.starts_with(uuid + ":") &&
           (line.find(":/etc/") != std::string::npos || line.find("/netplan-NM-") != std::string::npos);
  });
}

SystemFacts::DeviceAccess accessTo(const std::string& device) {
  if (access(device.c_str(), W_OK) == 0) return SystemFacts::DeviceAccess::kWritable;
  return fileExists(device) ? SystemFacts::DeviceAccess::kDenied : SystemFacts::DeviceAccess::kAbsent;
}

Place placeOf(const std::string& root) {
  if (fileExists(root + "/var/run/secrets/kubernetes.io") ||
      readText(root + "/etc/hosts").starts_with("# Kubernetes-managed"))
    return Place::kPod;
  if (!fileExists(root + "/.dockerenv") && !fileExists(root + "/run/.containerenv")) return Place::kHost;
  // The first line of the map says who the container's root is outside.
  uint64_t inside = 0;
  uint64_t outside = 0;
  std::istringstream(readText(root + "/proc/self/uid_map")) >> inside >> outside;
  return outside != 0 ? Place::kRootless : Place::kDocker;
}

std::string interfaceOfDefaultRoute(const std::string& root) {
  std::pair<uint64_t, std::string> best{UINT64_MAX, ""};
  for (const std::string& line : splitLines(readText(root + "/proc/net/route"))) {
    std::string name, destination, unused, mask;
    uint64_t metric = 0;
    std::istringstream(line) >> name >> destination >> unused >> unused >> unused >> unused >> metric >> mask;
    if (destination == "00000000" && mask == "00000000") best = std::min(best, {metric, name});
  }
  return best.second;
}

// By the file alone, since asking the resolver could send packets.
bool resolvesToLoopback(const std::string& name, const std::string& root) {
  for (const std::string& line : splitLines(readText(root + "/etc/hosts"))) {
    std::istringstream words(line.substr(0, line.find('#')));
    std::string address;
    words >> address;
    for (std::string word; words >> word;)
      if (word == name) return Address::parse(address).value_or(Address{}).isLoopback();
  }
  return false;
}

}  // namespace

std::vector<HalfDetails> readHalfDetails(Host& host, const HostSnapshot& snapshot, const std::string& root,
                                         const std::function<void()>& wait) {
  std::vector<HalfDetails> all;
  bool troubled = false;
  for (const HalfInfo& half : snapshot.halves) {
    const std::string folder = root + "/sys/class/infiniband/" + half.name;
    HalfDetails details{
        .name = halfName(half), .firmware = readText(folder + "/fw_ver"), .sinceBoot = host.counters(half)};
    if (const std::optional<int64_t> node = parseCount(readText(folder + "/device/numa_node")); node && *node >= 0)
      details.numaNode = static_cast<uint32_t>(*node);
    troubled = troubled || (details.sinceBoot && judgeCounters(details.name, *details.sinceBoot));
    all.push_back(std::move(details));
  }
  if (!troubled) return all;

  wait();
  for (size_t at = 0; at < all.size(); ++at) {
    const std::optional<HalfCounters> after = host.counters(snapshot.halves[at]);
    if (all[at].sinceBoot && after) all[at].lately = countedBetween(*all[at].sinceBoot, *after);
  }
  return all;
}

std::vector<InterfaceDetails> readInterfaceDetails(const HostSnapshot& snapshot, const std::string& root,
                                                   const std::string& profiles) {
  const auto arpIgnore = [&](const std::string& name) {
    return static_cast<uint32_t>(readNumber(root + "/proc/sys/net/ipv4/conf/" + name + "/arp_ignore"));
  };
  std::vector<InterfaceDetails> all;
  for (const Interface& interface : snapshot.interfaces) {
    const std::string folder = root + "/sys/class/net/" + interface.name;
    const bool ofHalf = std::ranges::count(snapshot.halves, interface.name, &HalfInfo::interface) != 0;
    if (!ofHalf && !fileExists(folder + "/bonding")) continue;
    InterfaceDetails details{
        .name = interface.name,
        .enabled = interface.up || (numberAfter(readText(folder + "/flags"), "0x", 16) & IFF_UP) != 0,
        .carrierLosses = static_cast<uint32_t>(readNumber(folder + "/carrier_down_count")),
        .arpIgnore = std::max(arpIgnore("all"), arpIgnore(interface.name)),
        .inNetplan = isInNetplan(interface.name, root, profiles),
        .connection = connectionOf(interface, root),
        .hasMaster = fileExists(folder + "/master")};
    details.hasOwnProfile = isSavedProfile(details.connection, profiles);
    std::istringstream members(readText(folder + "/bonding/slaves"));
    for (std::string member; members >> member;) details.bondMembers.push_back(member);
    all.push_back(std::move(details));
  }
  return all;
}

std::string listProfiles() {
  if (!fileExists("/run/NetworkManager/devices") || !fileExists("/usr/bin/nmcli")) return "";
  cluster::Child nmcli({"/usr/bin/nmcli", "--terse", "--fields", "UUID,NAME,FILENAME", "connection", "show"});
  return nmcli.awaitStatus(5s) == 0 ? nmcli.output() : "";
}

SystemFacts readSystem(const std::string& root) {
  utsname names{};
  uname(&names);
  const std::string memory = readText(root + "/proc/meminfo");
  return {.kernel = names.release,
          .architecture = names.machine,
          .product = readText(root + "/sys/class/dmi/id/product_name"),
          .place = placeOf(root),
          .root = geteuid() == 0,
          .hasNetplan = fileExists(root + "/usr/sbin/netplan"),
          .hasNetworkManager = fileExists(root + "/run/NetworkManager/devices"),
          .cmaTotalKib = labelledNumber(memory, "CmaTotal:"),
          .cmaFreeKib = labelledNumber(memory, "CmaFree:"),
          .cpuLatencyDevice = accessTo(root + kCpuLatencyDevice),
          .defaultRoute = interfaceOfDefaultRoute(root),
          .nameIsLoopback = resolvesToLoopback(names.nodename, root),
          .hasNvidiaSync = fileExists(root + "/etc/netplan/99-nvidia-sync-cluster.yaml"),
          .networksInUse = readNetworksInUse(root)};
}

}  // namespace spark::inline tools
