// `show`: this host's ports as the plugin finds them.
#include <cmath>
#include <nlohmann/json.hpp>

#include "settings/reading.h"
#include "spark/text.h"
#include "tools/command.h"
#include "tools/host/snapshot_file.h"
#include "topology/hca_list.h"
#include "topology/obstacles.h"
#include "topology/pcie.h"
#include "topology/ports.h"
#include "topology/wording.h"

namespace spark::inline tools {
namespace {

struct ShownHalf {
  const HalfInfo& info;
  bool used = false;
  const Interface* interface = nullptr;  // null if this process cannot see it
  std::vector<std::string> addresses;
};

struct ShownPort {
  std::string name;
  std::vector<ShownHalf> halves;
  std::string device;  // as NCCL sees it; empty if it does not
  uint32_t wireMbps = 0;
  double gigabytesPerSecond = 0;  // of payload, each way, while no other port is busy
  bool linksKnown = true;
};

// Those that RDMA can use, VLANs included. Link-local ones come last.
std::vector<std::string> addressesOfHalf(const HalfInfo& half, const HostSummary& summary) {
  if (half.infiniBand) return isUp(half) ? std::vector{format("LID %u", half.lid)} : std::vector<std::string>{};
  std::vector<std::string> addresses;
  const HalfSummary* known = summary.find(half.key());
  if (!known) return addresses;
  for (const bool linkLocal : {false, true})
    for (const GidSummary& entry : known->gids)
      if (entry.gid.type == GidType::kRoceV2 && entry.assigned && entry.gid.address.isV6LinkLocal() == linkLocal)
        addresses.push_back(entry.gid.address.text() + (entry.prefixLength ? format("/%d", entry.prefixLength) : ""));
  return addresses;
}

void estimateSpeed(ShownPort& port) {
  double pcieMbps = 0;
  uint32_t mtu = UINT32_MAX;
  for (const ShownHalf& half : port.halves) {
    if (isUp(half.info)) port.wireMbps = std::max(port.wireMbps, half.info.wireMbps);
    if (!half.used) continue;
    pcieMbps += linkMbps(half.info);
    port.linksKnown = port.linksKnown && linkIsKnown(half.info);
    mtu = std::min(mtu, half.info.mtu);
  }
  const double payloadMbps = std::min(pcieMbps, port.wireMbps * wireEfficiency(std::min(mtu, 4096U)) / 100);
  port.gigabytesPerSecond = std::round(payloadMbps / 80) / 100;
}

std::vector<ShownPort> describePorts(const HostSnapshot& host, const Settings& settings) {
  const HcaList list(host, settings);
  const HostSummary summary = summarize(host, {.ports = settings.ports});
  const std::vector<MergedDevice> devices = mergedDevices(host, settings);
  std::vector<ShownPort> ports;
  for (const Port& port : findPorts(host, settings)) {
    ShownPort shown{.name = std::to_string(ports.size())};
    for (const size_t index : port.halves) {
      const HalfInfo& half = host.halves[index];
      const auto interface = std::ranges::find(host.interfaces, half.interface, &Interface::name);
      shown.halves.push_back({.info = half,
                              .used = list.usable(half) && !settings.ibDisable,
                              .interface = interface == host.interfaces.end() ? nullptr : &*interface,
                              .addresses = addressesOfHalf(half, summary)});
      for (const MergedDevice& device : devices)
        if (device.half == half.key()) shown.device = device.name;
    }
    estimateSpeed(shown);
    ports.push_back(std::move(shown));
  }
  return ports;
}

const char* stateOfHalf(const HalfInfo& half) {
  if (half.state == HalfInfo::State::kInit) return "init";
  return isUp(half) ? "up" : "down";
}

template <class Value>
Json knownOrNull(const Value& value) {
  return value == Value{} ? Json() : Json(value);
}

Json portsAsJson(const std::vector<ShownPort>& ports) {
  Json all = Json::array();
  for (const ShownPort& port : ports) {
    Json halves = Json::array();
    for (const auto& [half, used, interface, addresses] : port.halves)
      halves.push_back({{"name", halfName(half)},
                        {"interface", knownOrNull(half.interface)},
                        {"state", stateOfHalf(half)},
                        {"used", used},
                        {"link_layer", half.infiniBand ? "InfiniBand" : "Ethernet"},
                        {"pci_address", knownOrNull(half.pciAddress)},
                        {"pcie_gts", knownOrNull(half.pcieGts)},
                        {"pcie_width", knownOrNull(half.pcieWidth)},
                        {"mtu", knownOrNull(interface ? interface->mtu : 0)},
                        {"rdma_mtu", half.mtu},
                        {"addresses", addresses}});
    all.push_back({{"port", all.size()},
                   {"nccl_device", knownOrNull(port.device)},
                   {"wire_mbps", knownOrNull(port.wireMbps)},
                   {"expected_gigabytes_per_second", knownOrNull(port.linksKnown ? port.gigabytesPerSecond : 0)},
                   {"halves", halves}});
  }
  return all;
}

std::string headlineOfPort(const ShownPort& port) {
  const bool up = std::ranges::any_of(port.halves, [](const ShownHalf& half) { return isUp(half.info); });
  if (!up) return "down";
  const std::string wire = (port.halves.front().info.infiniBand ? "InfiniBand" : "RoCE") +
                           (port.wireMbps == 0 ? "" : " at " + speedText(port.wireMbps));
  if (port.device.empty()) return wire + ", left out by NCCL_IB_HCA or NCCL_IB_DISABLE";
  if (!port.linksKnown || port.wireMbps == 0) return wire + "; the speed to expect is unknown";
  return wire + format(", expect up to %.1f GB/s each way", port.gigabytesPerSecond);
}

void printPort(const Console& console, const ShownPort& port) {
  console.out << '\n' << console.paint(Colour::kBold, "Port " + port.name) << ": " << headlineOfPort(port) << '\n';
  std::vector<std::vector<std::string>> rows{{"HALF", "INTERFACE", "STATE", "PCIE", "MTU", "RDMA MTU", "ADDRESSES"}};
  const auto orDash = [](const std::string& text) { return text.empty() ? "-" : printable(text); };
  for (const auto& [half, used, interface, addresses] : port.halves) {
    std::vector<std::string> worthShowing = addresses;
    if (addresses.size() > 1 && addresses.back().starts_with("fe80:")) worthShowing.pop_back();
    const std::string state = isUp(half) && !used ? "unused" : stateOfHalf(half);
    rows.push_back({printable(halfName(half)), orDash(half.interface),
                    console.paint(used ? Colour::kGood : Colour::kAdvice, state),
                    orDash(linkIsKnown(half) ? describeLink(half) : ""),
                    orDash(interface ? std::to_string(interface->mtu) : ""), std::to_string(half.mtu),
                    orDash(listSome(worthShowing, 4))});
  }
  console.printTable(rows, "  ");
}

bool portsShareLinks(const std::vector<ShownPort>& ports) {
  std::vector<std::string> links;
  for (const ShownPort& port : ports)
    for (const ShownHalf& half : port.halves)
      if (half.used) links.push_back(linkName(half.info));
  std::ranges::sort(links);
  return std::ranges::adjacent_find(links) != links.end();
}

class ShowCommand final : public Command {
 public:
  Usage usage() override {
    return {.name = "show",
            .summary = "Show this host's ports, their halves and the speed to expect (the default)",
            .examples = {"spark-net", "spark-net show --from spark-b.json"},
            .options = {{.name = "--from", .value = "FILE", .help = "Show a snapshot instead", .target = &path_}}};
  }

  Exit run(Console& console) override {
    const Examination examined = path_.empty() ? glanceAtThisHost() : loadSnapshot(path_);
    const HostSnapshot& host = examined.host;
    const std::vector<ShownPort> ports = describePorts(host, examined.reading().settings);
    const std::string obstacle = findObstacle(host);
    if (console.json) {
      console.print({{"host", host.name}, {"ports", portsAsJson(ports)}, {"obstacle", knownOrNull(obstacle)}});
    } else {
      console.out << console.paint(Colour::kBold, host.name) << '\n';
      for (const ShownPort& port : ports) printPort(console, port);
      if (portsShareLinks(ports)) console.out << "\nThe ports share their PCIe links, so their speeds do not add up.\n";
      if (!obstacle.empty())
        console.out << '\n' << console.paint(Colour::kBad, "No RDMA") << ": " << printable(obstacle) << '\n';
    }
    return obstacle.empty() ? Exit::kHealthy : Exit::kFindings;
  }

 private:
  std::string path_;
};

}  // namespace

std::unique_ptr<Command> makeShowCommand() { return std::make_unique<ShowCommand>(); }

}  // namespace spark::inline tools
