// Findings that need no peer: from a host's snapshot and settings.
#include "spark/text.h"
#include "topology/findings.h"
#include "topology/hca_list.h"
#include "topology/pcie.h"
#include "topology/ports.h"
#include "topology/wording.h"

namespace spark::inline topology {
namespace {

constexpr uint32_t kLargestMtu = 4096;
constexpr uint32_t kSparkWireMbps = 200000;
constexpr size_t kMaxSettingLength = 120;

using Halves = std::vector<const HalfInfo*>;

std::string interfaceOf(const HalfInfo& half) {
  return half.interface.empty() ? "the interface of " + halfName(half) : half.interface;
}

class HostChecks {
 public:
  HostChecks(const HostSnapshot& host, const Settings& settings)
      : host_(host), settings_(settings), list_(host, settings) {}

  std::vector<Finding> run() {
    checkPortsSetting();
    checkSplitPorts();
    checkHcaList();
    for (const Port& port : findPorts(host_, settings_)) {
      Halves halves;
      for (const size_t index : port.halves) halves.push_back(&host_.halves[index]);
      if (halves.size() == 2) {
        checkTwin(*halves[0], *halves[1]);
        checkTwin(*halves[1], *halves[0]);
      }
      checkSubnetManager(*halves[0]);
      const auto usable = std::find_if(halves.begin(), halves.end(), [&](auto* half) { return list_.usable(*half); });
      if (usable == halves.end()) continue;
      checkLinks(halves, (*usable)->wireMbps);
      if (halves.size() == 2) checkWire(**usable);
    }
    checkMtu();
    return std::move(findings_);
  }

 private:
  Subject subject(const HalfInfo& half) const { return {host_.name, halfName(half)}; }

  bool isPresent(const std::string& name) const {
    return std::any_of(host_.halves.begin(), host_.halves.end(),
                       [&](const HalfInfo& half) { return half.name == name; });
  }

  void checkPortsSetting() {
    std::vector<std::string> absent;
    bool someEntryApplies = false;
    for (const std::vector<std::string>& names : settings_.ports) {
      const size_t absentBefore = absent.size();
      for (const std::string& name : names)
        if (!isPresent(name)) absent.push_back(name);
      someEntryApplies = someEntryApplies || absent.size() == absentBefore;
    }
    if (absent.empty()) return;
    // One value may hold entries for hosts that name their devices differently.
    findings_.push_back({.cause = Cause::kPortsSettingWrong,
                         .evidence = "NCCL_SPARK_PORTS names " + bounded(listSome(absent, 4), kMaxSettingLength) +
                                     ", which this host does not have, so such entries were ignored",
                         .cost = "the halves are grouped by what the hardware reports instead",
                         .remedy = "correct the names as ibv_devices shows them, or unset NCCL_SPARK_PORTS",
                         .severity = problemIf(!someEntryApplies)});
  }

  // NCCL_IB_HCA separates devices with commas, and here a comma separates ports.
  void checkSplitPorts() {
    const auto standsAlone = [&](const HalfInfo& half) {
      return std::ranges::count(settings_.ports, std::vector{half.name}) > 0;
    };
    for (const Port& port : findPorts(host_, Settings{})) {
      if (port.halves.size() != 2) continue;
      const HalfInfo& first = host_.halves[port.halves[0]];
      const HalfInfo& second = host_.halves[port.halves[1]];
      if (!isUp(first) || !isUp(second) || (!standsAlone(first) && !standsAlone(second))) continue;
      findings_.push_back({.cause = Cause::kPortsSettingWrong,
                           .evidence = "NCCL_SPARK_PORTS makes two ports of " + first.name + " and " + second.name +
                                       ", but they are the two halves of one port",
                           .cost = "NCCL sees two slow devices, and this host is treated as if it had two cables",
                           .remedy = "unset NCCL_SPARK_PORTS, or join the halves with a plus sign, as in " +
                                     first.name + "+" + second.name});
      return;
    }
  }

  void checkHcaList() {
    if (!list_.overruled()) return;
    std::vector<std::string> used;
    for (const HalfInfo& half : host_.halves)
      if (isUp(half)) used.push_back(halfName(half));
    findings_.push_back({.cause = Cause::kHcaListWrong,
                         .evidence = "NCCL_IB_HCA=" + bounded(settings_.ibHca, kMaxSettingLength) +
                                     " matches no RDMA device that is up, so the plugin ignores it and uses " +
                                     listSome(used, 4),
                         .cost = "NCCL's own transport would find no device",
                         .remedy = "unset NCCL_IB_HCA"});
  }

  void checkTwin(const HalfInfo& half, const HalfInfo& twin) {
    if (!list_.usable(half) || list_.usable(twin)) return;
    const std::string cost = "the port loses up to half of its bandwidth";
    if (isUp(twin)) {
      findings_.push_back({.cause = Cause::kHcaListOmitsHalf,
                           .subjects = {subject(twin)},
                           .evidence = "NCCL_IB_HCA allows " + halfName(half) + " but not " + halfName(twin) +
                                       ", the other half of its port, which stays idle",
                           .cost = cost,
                           .remedy = "unset NCCL_IB_HCA, or let it allow " + halfName(twin) + " too"});
    } else {
      findings_.push_back(
          {.cause = Cause::kHalfDown,
           .subjects = {subject(twin)},
           .evidence = halfName(twin) + " is down, although " + halfName(half) + ", the other half of its port, is up",
           .cost = cost,
           .remedy = "bring " + interfaceOf(twin) + " up with ip link set, and keep it up in netplan"});
    }
  }

  void checkSubnetManager(const HalfInfo& half) {
    if (!half.infiniBand || half.state != HalfInfo::State::kInit) return;
    findings_.push_back({.cause = Cause::kNoSubnetManager,
                         .subjects = {subject(half)},
                         .evidence = "InfiniBand port " + halfName(half) + " is in INIT, waiting for a subnet manager",
                         .cost = "it is not used",
                         .remedy = "start a subnet manager such as opensm on one host",
                         .severity = Severity::kAdvice});
  }

  void checkLinks(const Halves& port, uint32_t wireMbps) {
    if (!std::all_of(port.begin(), port.end(), [](const HalfInfo* half) { return linkIsKnown(*half); })) return;
    uint64_t totalMbps = 0;
    uint32_t widestMbps = 0;
    for (const HalfInfo* half : port) {
      totalMbps += linkMbps(*half);
      widestMbps = std::max(widestMbps, linkMbps(*half));
    }
    const bool limitsWire = totalMbps * 10 <= uint64_t{wireMbps} * 9;
    const bool even = totalMbps == uint64_t{widestMbps} * port.size();
    if (even && !limitsWire) return;

    // Only a Spark has two halves, and it has no slot. A lone half on a link as good as a Spark's is as it was built.
    const bool spark = port.size() == 2;
    Finding finding{.cause = Cause::kPcieNarrow,
                    .cost = limitsWire
                                ? "the port carries about " + speedText(totalMbps) + " of its " + speedText(wireMbps)
                                : "this costs little, because the PCIe links are still as fast as the cable",
                    .remedy = spark ? "update the firmware with fwupdmgr, then turn the power off and on. A Spark's "
                                      "PCIe links should run at 32 GT/s x4"
                                    : "put the NIC in a wider or faster slot",
                    .severity = problemIf(limitsWire && (spark || widestMbps < kSparkLinkMbps))};
    std::vector<std::string> narrow;
    for (const HalfInfo* half : port) {
      if (!even && linkMbps(*half) == widestMbps) continue;
      finding.subjects.push_back(subject(*half));
      narrow.push_back(halfName(*half) + " at " + describeLink(*half));
    }
    finding.evidence = "a PCIe link is narrow or slow: " + join(narrow, " and ");
    if (spark && limitsWire) finding.changes = {{change::UpdateFirmware{}}};
    findings_.push_back(std::move(finding));
  }

  // Only advice, since a switch with 100G ports is a sound choice.
  void checkWire(const HalfInfo& half) {
    if (!linkIsKnown(half) || half.wireMbps == 0 || half.wireMbps >= kSparkWireMbps) return;
    findings_.push_back({.cause = Cause::kPortSlow,
                         .subjects = {subject(half)},
                         .evidence = "the port of " + halfName(half) + " runs at " + speedText(half.wireMbps) +
                                     " instead of " + speedText(kSparkWireMbps),
                         .cost = format("large collectives, as in prefill and training, take up to %.2g times as long",
                                        1.0 * kSparkWireMbps / half.wireMbps),
                         .remedy = "use a cable that is made for " + speedText(kSparkWireMbps),
                         .remedyOnSwitch = "force that speed on its port"});
  }

  void checkMtu() {
    Finding finding{.cause = Cause::kMtuSmall,
                    .remedy = "set mtu: 9000 in netplan on every host",
                    .remedyOnSwitch = "allow jumbo frames on it first"};
    std::vector<std::string> interfaces;
    uint32_t smallest = kLargestMtu;
    for (const HalfInfo& half : host_.halves) {
      if (!list_.usable(half) || half.infiniBand || half.mtu >= kLargestMtu) continue;
      interfaces.push_back(interfaceOf(half));
      finding.subjects.push_back(subject(half));
      smallest = std::min(smallest, half.mtu);
    }
    if (interfaces.empty()) return;
    finding.evidence =
        format("the MTU of %s allows RoCE packets of only %u bytes", listSome(interfaces, 4).c_str(), smallest);
    finding.cost = mtuCost(smallest, kLargestMtu);
    findings_.push_back(std::move(finding));
  }

  const HostSnapshot& host_;
  const Settings& settings_;
  const HcaList list_;
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> hostFindings(const HostSnapshot& host, const Settings& settings) {
  if (settings.ibDisable || std::none_of(host.halves.begin(), host.halves.end(), isUp)) return {};
  return HostChecks(host, settings).run();
}

}  // namespace spark::inline topology
