// Addresses, ARP, a pinned GID and bonds, judged on the summary that the plugin would send to a peer.
#include "spark/text.h"
#include "tools/cluster/addressing.h"
#include "tools/host/bootstrap.h"
#include "tools/host/checkup.h"
#include "tools/host/container_remedies.h"
#include "topology/halves.h"
#include "topology/subnets.h"
#include "topology/wording.h"

namespace spark::inline tools {
namespace {

bool isUsableGid(const GidSummary& entry) { return entry.gid.type == GidType::kRoceV2 && entry.assigned; }

bool hasGid(const HalfSummary& half, bool linkLocal) {
  return std::ranges::any_of(half.gids, [&](const GidSummary& entry) {
    return isUsableGid(entry) && entry.gid.address.isV6LinkLocal() == linkLocal;
  });
}

class AddressChecks {
 public:
  explicit AddressChecks(Checkup& checkup) : checkup_(checkup), examined_(checkup.examined) {
    Settings settings = checkup.reading.settings;
    settings.ibDisable = false;
    summary_ = summarize(examined_.host, settings);
    for (const HalfSummary& half : summary_.halves)
      if (half.up && half.listed && !half.infiniBand) halves_.push_back(&half);
  }

  void run() {
    const std::vector<Finding> bonds = findBonds();
    // The members of a bond have no addresses of their own.
    if (const std::optional<Finding> hidden = findHiddenInterfaces(); hidden || !bonds.empty()) {
      hidden ? checkup_.report("addresses", {*hidden}) : checkup_.skip("addresses", "the halves are in a bond");
    } else {
      std::vector<Finding> findings;
      for (const auto& finding : {findBare(false), findBare(true), findBadPin(), findSharedManagementSubnet()})
        if (finding) findings.push_back(*finding);
      checkup_.report("addresses", findings);
      if (const std::optional<Finding> flux = findArpFlux()) checkup_.report("ARP", {*flux});
    }
    if (!examined_.interfaceDetails) return checkup_.skip("bonds", kNotInSnapshot);
    checkup_.report("bonds", bonds);
  }

 private:
  const std::string& interfaceOf(const HalfSummary& half) const { return examined_.half(half.name)->interface; }

  // A macvlan on a half is enough: the half's GIDs then name that interface.
  std::optional<Finding> findHiddenInterfaces() const {
    if (!examined_.inContainer() || examined_.host.interfaces.empty()) return std::nullopt;
    std::vector<std::string> names;
    for (const HalfSummary* half : halves_) {
      const auto carriesIt = [&](const Interface& interface) {
        return isOnHalf(interface, *examined_.half(half->name));
      };
      if (std::ranges::none_of(examined_.host.interfaces, carriesIt)) names.push_back(half->name);
    }
    if (names.empty()) return std::nullopt;
    return Finding{.cause = Cause::kInterfacesHidden,
                   .evidence = "the network interface of " + listSome(names, 4) + " is not in this container",
                   .cost = "RoCE needs that interface and its addresses, so the job gets no RDMA there",
                   .remedy = containerRemedy(examined_.place(), Lack::kInterfaces)};
  }

  std::optional<Finding> findSharedManagementSubnet() const {
    for (const Interface& other : examined_.host.interfaces) {
      if (!other.up || isOnAHalf(other, examined_.host)) continue;
      for (const InterfaceAddress& owned : other.addresses)
        for (const HalfSummary* half : halves_)
          for (const GidSummary& entry : half->gids)
            if (owned.address.isV4() && isUsableGid(entry) && entry.gid.address != owned.address &&
                inOneSubnet(entry, {{owned.address}, owned.prefixLength}))
              return Finding{.cause = Cause::kManagementSharesSubnet,
                             .evidence = other.name + " is in the same subnet as " + interfaceOf(*half) +
                                         ", the interface of " + half->name,
                             .cost =
                                 "Linux sends all traffic for that subnet through one of the two, so ssh and the "
                                 "job's bootstrap can take the QSFP cable, or RoCE can miss it",
                             .remedy = "give the halves subnets that no other interface is in"};
    }
    return std::nullopt;
  }

  std::optional<Finding> findBare(bool linkLocal) const {
    std::vector<std::string> names;
    std::vector<Subject> subjects;
    for (const HalfSummary* half : halves_) {
      if (hasGid(*half, false) || hasGid(*half, true) != linkLocal) continue;
      const std::string& interface = interfaceOf(*half);
      names.push_back(half->name + (interface.empty() ? "" : " (" + interface + ")"));
      subjects.push_back({examined_.host.name, half->name});
    }
    if (names.empty()) return std::nullopt;
    return Finding{
        .cause = Cause::kHalfWithoutAddress,
        .subjects = subjects,
        .evidence = listSome(names, 4) + (names.size() > 1 ? " have" : " has") +
                    (linkLocal ? " only a link-local IPv6 address" : " no IP address, not even a link-local one"),
        .cost = linkLocal
                    ? "the plugin can use that address, but it does not work across a router and disappears each time "
                      "DHCP fails; NCCL's own transport leaves such a half idle, and gets half of the bandwidth"
                    : "only RoCE v1 is left, which does not work across a router and has no congestion control (ECN); "
                      "if that fails, the half is idle, and the port loses half of its bandwidth",
        .remedy =
            "give each such half an address in a subnet of its own, and give the other end of its cable an address in "
            "the same subnet",
        .changes = cluster::AddressPlan::guessFor(examined_).changesFor(subjects),
        .severity = problemIf(!linkLocal)};
  }

  // The plugin goes round ARP flux by link-local addresses, except on a VLAN.
  std::optional<Finding> findArpFlux() const {
    for (const HalfSummary* half : halves_) {
      const InterfaceDetails* details = examined_.detailsOfInterface(interfaceOf(*half));
      if (!details || details->arpIgnore != 0) continue;
      for (const GidSummary& entry : half->gids) {
        if (!isUsableGid(entry) || !exposedToArpFlux(summary_, *half, entry)) continue;
        if (entry.vlan == 0 && hasGid(*half, true)) continue;
        return Finding{.cause = Cause::kArpFlux,
                       .evidence = half->name + " shares the subnet of " + entry.gid.address.text() +
                                   " with another half, and arp_ignore is 0",
                       .cost = "the wrong half may answer ARP, and connections then have to be rebuilt",
                       .remedy = kArpFluxRemedy,
                       .changes = {{change::StrictArp{}}}};
      }
    }
    return std::nullopt;
  }

  std::optional<Finding> findBadPin() const {
    const std::string name = "NCCL_IB_GID_INDEX";
    Finding finding{.cause = Cause::kGidIndexWrong,
                    .remedy = "unset it, because the plugin finds the right GID by itself",
                    .changes = {{change::UnsetVariable{name}}}};
    for (const HalfSummary* half : halves_) {
      const std::string fault = faultOfPin(summary_, *half);
      if (fault.empty()) continue;
      finding.evidence = checkup_.describeVariable(name) + ", but that entry of " + half->name + " " + fault;
      finding.cost = "the plugin ignores it and prints a warning; NCCL's own transport can fail in ibv_modify_qp";
      return finding;
    }
    const NcclVariable* variable = examined_.variable(name);
    if (halves_.empty() || !variable || !variable->value.empty()) return std::nullopt;
    finding.evidence = name + " is set but empty";
    finding.cost = "the plugin ignores it; NCCL's own transport can read it as 0, which is RoCE v1";
    finding.severity = Severity::kAdvice;
    return finding;
  }

  // A bond of two ports, each of one half, is a sound layout on other hardware.
  std::vector<Finding> findBonds() const {
    std::vector<Finding> findings;
    for (const InterfaceDetails& bond : examined_.interfaceDetails.value_or(std::vector<InterfaceDetails>{})) {
      const auto isIn = [&](const HalfSummary* half) {
        return half &&
               (interfaceOf(*half) == bond.name || std::ranges::count(bond.bondMembers, interfaceOf(*half)) != 0);
      };
      const auto withTwin = [&](const HalfSummary* half) { return isIn(half) && isIn(twinOf(summary_, *half)); };
      if (bond.bondMembers.empty() || std::ranges::none_of(halves_, withTwin)) continue;
      findings.push_back(
          {.cause = Cause::kHalvesBonded,
           .evidence =
               "both halves of a port are in the bond " + bond.name + " (" + listSome(bond.bondMembers, 4) + ")",
           .cost = "a bond helps only TCP, and takes the halves' own addresses; RDMA can lose half of its bandwidth",
           .remedy = "log in over another interface, and remove the bond and its configuration; then run doctor again "
                     "to give each half an address",
           .changes = {{change::RemoveBond{bond.name}}}});
    }
    return findings;
  }

  Checkup& checkup_;
  const Examination& examined_;
  HostSummary summary_;
  std::vector<const HalfSummary*> halves_;  // the RoCE halves that a job would use
};

}  // namespace

void checkAddresses(Checkup& checkup) { AddressChecks(checkup).run(); }

}  // namespace spark::inline tools
