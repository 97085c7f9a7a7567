// Devices, links and counters. The findings are the plugin's own; here they gain the changes that fix them.
#include "spark/text.h"
#include "tools/host/checkup.h"
#include "tools/host/container_remedies.h"
#include "topology/counters.h"
#include "topology/hca_list.h"
#include "topology/obstacles.h"
#include "topology/pcie.h"
#include "topology/ports.h"
#include "topology/wording.h"

namespace spark::inline tools {
namespace {

void addChanges(Finding& finding, const Examination& examined) {
  constexpr uint32_t kJumboMtu = 9000;
  const auto add = [&](change::Any what) { finding.changes.push_back({std::move(what)}); };
  std::vector<std::string> interfaces;
  for (const Subject& subject : finding.subjects)
    if (const HalfInfo* half = examined.half(subject.half); half && !half->interface.empty())
      interfaces.push_back(half->interface);

  switch (finding.cause) {
    case Cause::kNoLibibverbs:
    case Cause::kNoProvider:
      if (examined.inContainer()) finding.remedy += " in this container, and add it to the image so that the fix lasts";
      return add(change::InstallVerbs{});
    case Cause::kNoDeviceFiles:
      finding.remedy =
          examined.inContainer() ? containerRemedy(examined.place(), Lack::kDeviceFiles) : "load the module ib_uverbs";
      if (!examined.inContainer()) add(change::LoadModule{"ib_uverbs"});
      return;
    case Cause::kDeviceUnusable:
      if (examined.inContainer()) finding.remedy = containerRemedy(examined.place(), Lack::kDeviceFiles);
      return;
    case Cause::kNicWithoutDriver: return add(change::LoadModule{"mlx5_ib"});
    case Cause::kNoSubnetManager: return add(change::StartSubnetManager{});
    case Cause::kPortsDown:
    case Cause::kHalfDown:
      for (const std::string& name : interfaces)
        if (const InterfaceDetails* details = examined.detailsOfInterface(name); !details || !details->enabled)
          add(change::BringUp{name});
      return;
    case Cause::kMtuSmall:
      for (const std::string& name : interfaces) add(change::SetMtu{name, kJumboMtu});
      return;
    case Cause::kHcaListWrong:
    case Cause::kHcaListOmitsHalf: return add(change::UnsetVariable{"NCCL_IB_HCA"});
    case Cause::kPortsSettingWrong: return add(change::UnsetVariable{"NCCL_SPARK_PORTS"});
    default: return;
  }
}

std::vector<const HalfInfo*> halvesInUse(const Checkup& checkup) {
  const HcaList list(checkup.examined.host, checkup.reading.settings);
  std::vector<const HalfInfo*> halves;
  for (const HalfInfo& half : checkup.examined.host.halves)
    if (list.usable(half)) halves.push_back(&half);
  return halves;
}

// A container may be given only some devices on purpose. It matters where a half is left alone on a wire too fast for
// it.
std::vector<Finding> findHiddenTwin(const Checkup& checkup) {
  const HostSnapshot& host = checkup.examined.host;
  std::vector<std::string> hidden = host.unusableDevices;
  for (const std::string& name : host.sysfsDevices) {
    const auto isAbout = [&](const std::string& line) { return line.starts_with(name + " "); };
    if (std::ranges::count(host.halves, name, &HalfInfo::name) == 0 &&
        std::ranges::none_of(host.unusableDevices, isAbout))
      hidden.push_back(name + " is in sysfs, but libibverbs does not list it");
  }
  if (hidden.empty()) return {};
  for (const Port& port : findPorts(host, checkup.reading.settings)) {
    const HalfInfo& half = host.halves[port.halves.front()];
    if (port.halves.size() > 1 || !isUp(half) || uint64_t{linkMbps(half)} * 10 > uint64_t{half.wireMbps} * 9) continue;
    Finding finding{
        .cause = Cause::kDeviceUnusable,
        .evidence = "the other half of the port of " + halfName(half) + " is missing, and " + listSome(hidden, 3),
        .cost = "the port loses up to half of its bandwidth",
        .remedy = "let the job open every /dev/infiniband/uverbs*"};
    addChanges(finding, checkup.examined);
    return {finding};
  }
  return {};
}

void reportPluginFindings(Checkup& checkup) {
  // The hardware is checked even under NCCL_IB_DISABLE, which has a finding of its own.
  Settings settings = checkup.reading.settings;
  settings.ibDisable = false;
  std::vector<Finding> all = hostFindings(checkup.examined.host, settings);
  for (Finding& finding : all) addChanges(finding, checkup.examined);
  const std::vector<Finding> hidden = findHiddenTwin(checkup);
  all.insert(all.end(), hidden.begin(), hidden.end());
  const bool linksKnown = std::ranges::all_of(halvesInUse(checkup), [](auto* half) { return linkIsKnown(*half); });
  for (const std::string check : {"devices", "halves", "PCIe", "speed", "MTU"}) {
    if (check == "PCIe" && !hidden.empty()) {
      checkup.skip(check, "a half is hidden");
      continue;
    }
    std::vector<Finding> findings;
    for (const Finding& finding : all) {
      // Both ports are behind the same two links.
      const bool repeated = std::ranges::count(findings, finding.cause, &Finding::cause) != 0 && check == "PCIe" &&
                            findings.back().cost == finding.cost;
      if (factsOf(finding.cause).check == check && !repeated) findings.push_back(finding);
    }
    if (findings.empty() && !linksKnown && (check == "PCIe" || check == "speed")) {
      checkup.skip(check, "a device reports no PCIe link");
    } else {
      checkup.report(check, findings);
    }
  }
}

// Counters since boot still show a fault after it has been mended, so they alone do not fail.
std::optional<Finding> judgeHistory(const HalfDetails& details) {
  const HalfCounters lately = details.lately.value_or(HalfCounters{});
  if (std::optional<Finding> now = judgeCounters(details.name, lately)) return now;
  std::optional<Finding> past = judgeCounters(details.name, *details.sinceBoot);
  if (!past) return std::nullopt;
  // Slow loss gives too few events in half a second, but they show that it has not stopped.
  if (past->cause == Cause::kPacketLoss && lately.packets >= kFewestPacketsToJudge && losesPackets(lately)) return past;
  return Finding{.cause = past->cause == Cause::kPacketLoss ? Cause::kPacketLossSinceBoot : Cause::kCongestionSinceBoot,
                 .evidence = "according to its counters since boot, " + past->evidence,
                 .cost = past->cost,
                 .remedy = "run spark-net doctor HOST to see whether this still happens; if so, " + past->remedy,
                 .remedyOnSwitch = past->remedyOnSwitch};
}

std::optional<Finding> judgeCarrier(const HalfInfo& half, const Examination& examined) {
  constexpr uint32_t kManyLosses = 20;  // a neighbour's reboot makes two or three
  const InterfaceDetails* details = examined.detailsOfInterface(half.interface);
  if (!details || details->carrierLosses < kManyLosses) return std::nullopt;
  return Finding{
      .cause = Cause::kLinkFlaps,
      .evidence = format("%s has lost its link %u times since boot", half.interface.c_str(), details->carrierLosses),
      .cost = "the plugin stalls for a second or two each time; NCCL's own transport can end the job with error 12",
      .remedy = "unless the other end was restarted that often, reseat or replace the cable"};
}

void checkCounters(Checkup& checkup) {
  std::vector<Finding> findings;
  std::string whyNot;
  for (const HalfInfo* half : halvesInUse(checkup)) {
    if (std::ranges::count(findings, Cause::kLinkFlaps, &Finding::cause) == 0)
      if (const std::optional<Finding> flaps = judgeCarrier(*half, checkup.examined)) findings.push_back(*flaps);
    const HalfDetails* details = checkup.examined.detailsOfHalf(halfName(*half));
    if (!details) {
      whyNot = kNotInSnapshot;
    } else if (!details->sinceBoot) {
      whyNot = "the counters are hidden, as in some containers; run this on the host";
    } else if (const std::optional<Finding> finding = judgeHistory(*details)) {
      findings.push_back(*finding);
    } else if (details->sinceBoot->packets < kFewestPacketsToJudge) {
      whyNot = "there has been too little RDMA traffic since boot; spark-net doctor HOST sends some";
    }
  }
  if (findings.empty() && !whyNot.empty()) return checkup.skip("counters", whyNot);
  checkup.report("counters", findings);
}

}  // namespace

void checkPorts(Checkup& checkup) {
  if (std::optional<Finding> obstacle = obstacleFinding(checkup.examined.host)) {
    addChanges(*obstacle, checkup.examined);
    checkup.report("devices", {*obstacle});
    for (const char* check : {"halves", "PCIe", "speed", "MTU", "addresses", "ARP", "bonds", "counters"})
      checkup.skip(check, "no port is up");
    return;
  }
  reportPluginFindings(checkup);
  checkAddresses(checkup);
  checkCounters(checkup);
}

}  // namespace spark::inline tools
