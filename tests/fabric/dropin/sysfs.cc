#include "tests/fabric/dropin/sysfs.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <tuple>

#include "spark/text.h"

namespace spark::fabric {
namespace {

// Other processes of the node write and read the same files, so each appears whole or not at all.
void put(const std::string& path, const std::string& line) {
  const std::string draft = format("%s.%d", path.c_str(), getpid());
  std::FILE* file = std::fopen(draft.c_str(), "we");
  if (!file) {
    for (size_t slash = path.find('/', 1); slash != std::string::npos; slash = path.find('/', slash + 1))
      mkdir(path.substr(0, slash).c_str(), 0755);
    file = std::fopen(draft.c_str(), "we");
  }
  if (!file) return;
  std::fprintf(file, "%s\n", line.c_str());
  std::fclose(file);
  std::rename(draft.c_str(), path.c_str());
}

std::string portFolder(const std::string& root, const Half& half) {
  return deviceClassFolder(root) + "/" + half.name() + "/ports/1/";
}

void writeFunction(const std::string& folder, const HalfInfo& half) {
  for (const char* link : {"/current_link_", "/max_link_"}) {
    put(folder + link + "speed", format("%.1f GT/s PCIe", half.pcieGts));
    put(folder + link + "width", std::to_string(half.pcieWidth));
  }
  put(folder + "/vendor", "0x15b3");
  put(folder + "/device", "0x1021");
  put(folder + "/numa_node", "-1");
  const std::string netdev = folder + "/net/" + half.interface;
  put(netdev + "/phys_switch_id", half.switchId);
  put(netdev + "/phys_port_name", half.portName);
  put(netdev + "/dev_port", "0");
}

}  // namespace

std::string deviceClassFolder(const std::string& root) { return root + "/class/infiniband"; }

void writeSysfs(const std::string& root, const Node& node) {
  for (const Half& half : node.halves) {
    const HalfInfo info = half.describe();
    const std::string domain = info.pciAddress.substr(0, 4);
    const std::string function = "/devices/pci" + domain + ":00/" + domain + ":00:00.0/" + info.pciAddress;
    writeFunction(root + function, info);
    for (const GidEntry& entry : info.gids) {
      const std::string attributes = portFolder(root, half) + "gid_attrs/";
      put(attributes + format("ndevs/%u", entry.index), half.gids[entry.index].netdev->name());
      put(attributes + format("types/%u", entry.index), entry.gid.type == GidType::kRoceV2 ? "RoCE v2" : "IB/RoCE v1");
    }
    std::ignore =
        symlink(("../../.." + function).c_str(), (deviceClassFolder(root) + "/" + half.name() + "/device").c_str());
  }
  writeCounters(root, node);
}

void writeCounters(const std::string& root, const Node& node) {
  for (const Half& half : node.halves) {
    const Traffic& traffic = half.traffic;
    const std::pair<const char*, uint64_t> counters[] = {{"counters/port_xmit_data", traffic.bytesSent / 4},
                                                         {"counters/port_rcv_data", traffic.bytesReceived / 4},
                                                         {"counters/port_xmit_packets", traffic.packetsSent},
                                                         {"counters/port_rcv_packets", traffic.packetsReceived},
                                                         {"hw_counters/roce_adp_retrans", traffic.lossEvents},
                                                         {"hw_counters/rp_cnp_handled", traffic.congestionEvents},
                                                         {"hw_counters/out_of_buffer", traffic.receiverNotReady}};
    for (const auto& [name, value] : counters) put(portFolder(root, half) + name, std::to_string(value));
  }
}

}  // namespace spark::fabric
