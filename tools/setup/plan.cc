#include "tools/setup/plan.h"

#include <set>

#include "spark/text.h"
#include "tools/cluster/cabling.h"
#include "transport/os/cpu_latency.h"

namespace spark::setup {
namespace {

// Empty for a change to anything else.
std::string interfaceIn(const change::Any& what) {
  return std::visit(
      [](const auto& change) -> std::string {
        if constexpr (requires { change.interface; }) return change.interface;
        return "";
      },
      what);
}

class Planner {
 public:
  Planner(const cluster::Survey& survey, const Diagnosis& diagnosis, const std::vector<Address>& logins)
      : survey_(survey), diagnosis_(diagnosis), logins_(logins), cabling_(survey) {}

  Plan run() {
    std::vector<Change> wanted;
    for (const Finding& finding : diagnosis_.findings)
      for (const Change& change : finding.changes)
        if (!describeChange(change.what).empty()) wanted.push_back(change);
    std::ranges::stable_sort(wanted, {}, [](const Change& change) { return change.what.index(); });

    // A larger MTU at one end of a wire would break what works today.
    for (const Change& change : wanted)
      if (std::holds_alternative<change::SetMtu>(change.what) && !whyNot(change).empty())
        for (const cluster::PortId faced : cabling_.reachedFrom(portOf(change))) facingSmallMtu_.insert(faced);
    Plan plan;
    for (const Change& change : wanted) {
      const std::string why = whyNot(change);
      if (why.empty()) {
        plan.changes.push_back(change);
      } else {
        plan.leftAlone.push_back("On " + change.host + " it will not " + describeChange(change.what) + ", because " +
                                 why + ".");
      }
    }
    return plan;
  }

 private:
  size_t hostOf(const Change& change) const {
    return static_cast<size_t>(std::ranges::find(survey_.hosts, change.host, &cluster::SurveyedHost::name) -
                               survey_.hosts.begin());
  }

  cluster::PortId portOf(const Change& change) const {
    const cluster::SurveyedHost& host = survey_.hosts[hostOf(change)];
    for (const HalfSummary& half : host.summary.halves)
      if (findHalf(host, half.key)->interface == interfaceIn(change.what)) return {hostOf(change), half.port};
    return {hostOf(change), UINT8_MAX};
  }

  std::string whyNot(const Change& change) const {
    const Examination& host = survey_.hosts[hostOf(change)].examination;
    const std::string interface = interfaceIn(change.what);
    if (interface.empty()) return "";
    if (std::string why = whyProtected(host, interface, logins_); !why.empty()) return why;
    if (!isPlainName(interface)) return "its name is not a plain one";
    if (!host.system || !host.system->hasNetplan) return "that host has no netplan";
    const InterfaceDetails* details = host.detailsOfInterface(interface);
    if (details && (details->hasMaster || !details->bondMembers.empty())) return "it belongs to a bond or a bridge";
    if (details && details->hasOwnProfile) return "it has a NetworkManager profile of its own";
    if (hasAddressFromElsewhere(host, interface)) return "it has an address from outside netplan, which would be lost";
    if (std::holds_alternative<change::BringUp>(change.what)) return "";
    if (cabling_.reachedFrom(portOf(change)).empty()) return "its cable leads to none of these hosts";
    if (std::holds_alternative<change::SetMtu>(change.what))
      return facingSmallMtu_.contains(portOf(change)) ? "the other end must keep its own" : "";
    if (host.system->hasNvidiaSync && details && details->inNetplan) return "NVIDIA Sync sets its addresses";
    return diagnosis_.has(Cause::kCablesCrossed) ? "the cables must be swapped first" : "";
  }

  const cluster::Survey& survey_;
  const Diagnosis& diagnosis_;
  const std::vector<Address>& logins_;
  const cluster::Cabling cabling_;
  std::set<cluster::PortId> facingSmallMtu_;
};

}  // namespace

cluster::HostPlan Plan::of(const std::string& host) const {
  cluster::HostPlan plan;
  for (const auto& [what, where] : changes) {
    if (where != host) continue;
    if (std::holds_alternative<change::LiftMemlock>(what)) plan.liftMemlock = true;
    if (std::holds_alternative<change::AllowCpuLatency>(what)) plan.cpuLatency = true;
    if (const auto* up = std::get_if<change::BringUp>(&what)) plan.interfaces.push_back({up->interface});
    if (const auto* mtu = std::get_if<change::SetMtu>(&what)) plan.interfaces.push_back({mtu->interface, "", mtu->mtu});
    if (const auto* added = std::get_if<change::AddAddress>(&what))
      plan.interfaces.push_back({added->interface, added->cidr});
  }
  return plan;
}

Plan makePlan(const cluster::Survey& survey, const Diagnosis& diagnosis, const std::vector<Address>& logins) {
  return Planner(survey, diagnosis, logins).run();
}

std::string whyProtected(const Examination& host, const std::string& interface, const std::vector<Address>& logins) {
  const auto half = std::ranges::find(host.host.halves, interface, &HalfInfo::interface);
  for (const Interface& each : host.host.interfaces) {
    if (each.name != interface && (half == host.host.halves.end() || !isOnHalf(each, *half))) continue;
    for (const InterfaceAddress& owned : each.addresses)
      if (std::ranges::count(logins, owned.address) != 0) return "it carries an ssh session";
    if (host.system && host.system->defaultRoute == each.name) return "it has the default route";
  }
  return "";
}

std::string describeChange(const change::Any& what) {
  if (const auto* up = std::get_if<change::BringUp>(&what)) return "bring " + up->interface + " up";
  if (const auto* mtu = std::get_if<change::SetMtu>(&what))
    return format("set the MTU of %s to %u", mtu->interface.c_str(), mtu->mtu);
  if (const auto* added = std::get_if<change::AddAddress>(&what))
    return "give " + added->interface + " the address " + added->cidr;
  if (std::holds_alternative<change::LiftMemlock>(what)) return "lift the limit on locked memory (memlock)";
  if (std::holds_alternative<change::AllowCpuLatency>(what))
    return std::string("let your group write to ") + kCpuLatencyDevice;
  return "";
}

}  // namespace spark::setup
