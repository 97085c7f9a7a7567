// Findings about where the cables lead, and about hosts that do not reach each other.
#include <map>
#include <numeric>

#include "spark/text.h"
#include "tools/cluster/judging.h"
#include "tools/cluster/rank_order.h"
#include "topology/wording.h"

namespace spark::cluster {
namespace {

class CablingChecks {
 public:
  CablingChecks(const Survey& survey, const Cabling& cabling) : survey_(survey), cabling_(cabling) {}

  Diagnosis run() const {
    Diagnosis diagnosis;
    const bool allKnown =
        std::all_of(survey_.reaches.begin(), survey_.reaches.end(), [&](const Reach& reach) { return isKnown(reach); });
    for (const SurveyedHost& host : survey_.hosts)
      if (!host.summary.obstacle.empty()) diagnosis.unchecked.push_back({"cabling", host.name, "it cannot use RDMA"});

    std::vector<Finding> findings;
    for (const auto& finding : {unfinishedProbes(), blockedControlLinks(), crossedCables()})
      if (finding) findings.push_back(*finding);
    // Each of these would follow from the one before it.
    std::optional<Finding> gap = missingPaths(allKnown);
    if (!gap && allKnown) gap = silentPorts();
    if (!gap && allKnown) gap = survey_.tensorGroupSize ? orderForShape(*survey_.tensorGroupSize, diagnosis) : ring();
    if (gap) findings.push_back(*gap);
    diagnosis.report("cabling", findings);
    return diagnosis;
  }

 private:
  const SurveyedHost& host(size_t index) const { return survey_.hosts[index]; }
  std::string namesOf(const Reach& reach) const { return host(reach.first).name + " and " + host(reach.second).name; }

  // Whether a lack of paths would say something about the cables.
  bool isKnown(const Reach& reach) const {
    return reach.finished && !reach.noControlLink && host(reach.first).summary.obstacle.empty() &&
           host(reach.second).summary.obstacle.empty();
  }

  void addHosts(Finding& finding, const Reach& reach) const {
    for (const size_t index : {reach.first, reach.second}) finding.addHost(host(index).name);
  }

  std::optional<Finding> unfinishedProbes() const {
    Finding finding{.cause = Cause::kProbesUnfinished,
                    .cost = "the drawing may lack cables between them, and those were not measured",
                    .remedy = "run it again when the hosts are less busy, or with fewer of them"};
    std::vector<std::string> pairs;
    for (const Reach& reach : survey_.reaches) {
      if (reach.finished) continue;
      pairs.push_back(namesOf(reach));
      addHosts(finding, reach);
    }
    finding.evidence = "the probes did not end in time between " + listCases(pairs);
    return pairs.empty() ? std::nullopt : std::optional(finding);
  }

  std::optional<Finding> blockedControlLinks() const {
    Finding finding{.cause = Cause::kControlLinkBlocked,
                    .cost = "a job cannot start, and the cables between them were not checked",
                    .remedy =
                        "let the firewall on both hosts pass TCP between them, on any port of at least one interface, "
                        "and check that NCCL_SOCKET_IFNAME allows that interface"};
    std::vector<std::string> pairs;
    std::string example;
    for (const Reach& reach : survey_.reaches) {
      if (!reach.noControlLink) continue;
      if (pairs.empty()) example = Warning::fromText(finding.cause, *reach.noControlLink).problem;
      pairs.push_back(namesOf(reach));
      addHosts(finding, reach);
    }
    finding.evidence = "no TCP connection joins " + listCases(pairs) + ": " + bounded(example, kMaxAdviceLength);
    return pairs.empty() ? std::nullopt : std::optional(finding);
  }

  // The port of another host that its addresses belong with, if it reaches no such port.
  std::optional<PortId> intendedPartner(PortId port) const {
    std::optional<PortId> intended;
    for (const PortId other : cabling_.ports) {
      if (other == port || !shareASubnet(survey_, port, other)) continue;
      // A subnet on both of a host's ports, as 169.254/16 is, says nothing about where either leads.
      if (other.host == port.host || cabling_.between(port, other)) return std::nullopt;
      if (!intended) intended = other;
    }
    return intended;
  }

  std::optional<Finding> crossedCables() const {
    std::map<PortId, PortId> intended;
    for (const PortId port : cabling_.ports)
      if (const auto partner = intendedPartner(port); partner && !cabling_.reachedFrom(port).empty())
        intended[port] = *partner;
    if (intended.empty()) return std::nullopt;

    Finding finding{.cause = Cause::kCablesCrossed,
                    .cost =
                        "the links are up but those addresses do not work, so NCCL's own transport fails; the plugin "
                        "still works as long as there are link-local addresses",
                    .remedy = "move each cable to the port that its addresses belong with, or change the addresses"};
    std::vector<std::string> cases;
    for (const auto& [port, partner] : intended) {
      finding.addHost(host(port.host).name);
      const PortId reached = cabling_.reachedFrom(port).front();
      if (reached < port && intended.contains(reached)) continue;  // that cable has been named from its other end
      cases.push_back(survey_.name(port) + " is cabled to " + survey_.name(reached) + ", but shares its subnets with " +
                      survey_.name(partner));
    }
    finding.evidence = listCases(cases);

    std::vector<std::string> swaps;
    for (const auto& [port, partner] : intended)
      for (const auto& [other, otherPartner] : intended)
        if (port < other && port.host == other.host && cabling_.between(other, partner) &&
            cabling_.between(port, otherPartner) && (port.host < partner.host || partner.host != otherPartner.host))
          swaps.push_back(format("ports %d and %d of %s", port.port, other.port, host(port.host).name.c_str()));
    if (swaps.size() == 1) finding.remedy = "swap the cables in " + swaps[0];
    return finding;
  }

  std::vector<size_t> groupsOfHosts() const {
    std::vector<size_t> groups;
    for (size_t index = 0; index < survey_.hosts.size(); index++) groups.push_back(index);
    for (const Link& link : cabling_.links)
      std::replace(groups.begin(), groups.end(), size_t{groups[link.second.host]}, size_t{groups[link.first.host]});
    return groups;
  }

  // Hosts need not be neighbours, since the ranks between them relay.
  std::optional<Finding> missingPaths(bool allKnown) const {
    const std::vector<size_t> groups = groupsOfHosts();
    Finding concerned;
    std::vector<std::string> pairs;
    const Reach* example = nullptr;
    for (const Reach& reach : survey_.reaches) {
      const bool mayBeRelayed = groups[reach.first] == groups[reach.second] ||
                                (!allKnown && mayBeRing(host(reach.first).summary, host(reach.second).summary));
      if (!isKnown(reach) || mayBeRelayed) continue;
      if (example == nullptr) example = &reach;
      pairs.push_back(namesOf(reach));
      addHosts(concerned, reach);
    }
    if (example == nullptr) return std::nullopt;

    Finding finding = noPathFinding(host(example->first).summary, host(example->second).summary, example->failed);
    finding.subjects = concerned.subjects;
    if (pairs.size() > 1)
      finding.evidence += ". There is also no path between " + listCases({pairs.begin() + 1, pairs.end()});
    return finding;
  }

  // A port that reaches nobody may well lead to a host that was not named, unless its addresses say otherwise.
  std::optional<Finding> silentPorts() const {
    Finding finding{.cause = Cause::kPortSilent,
                    .cost = "nothing passes on that port, so a job loses its bandwidth or its spare path",
                    .remedy = "check where its cable leads, or try another cable",
                    .remedyOnSwitch = "check its VLANs"};
    std::vector<std::string> cases;
    for (const PortId port : cabling_.ports) {
      const std::optional<PortId> partner = intendedPartner(port);
      if (!partner || !cabling_.reachedFrom(port).empty()) continue;
      finding.addHost(host(port.host).name);
      if (*partner < port && cabling_.reachedFrom(*partner).empty()) continue;
      cases.push_back(survey_.name(port) + " is up and shares a subnet with " + survey_.name(*partner) +
                      ", but reaches no host");
    }
    finding.evidence = listCases(cases);
    return cases.empty() ? std::nullopt : std::optional(finding);
  }

  std::optional<Finding> ring() const {
    if (cabling_.everyPairJoined) return std::nullopt;
    Finding finding{
        .cause = cabling_.ringOrder.empty() ? Cause::kRingOpen : Cause::kRingDiagonal,
        .cost =
            "with the ranks in that order, other hosts must relay their traffic, at half to two thirds of the speed"};
    std::vector<std::string> gaps;
    for (size_t index = 0; index < survey_.hosts.size(); index++) {
      const size_t next = (index + 1) % survey_.hosts.size();
      if (cabling_.joins(index, next)) continue;
      gaps.push_back(host(index).name + " to " + host(next).name);
      for (const size_t end : {index, next}) finding.addHost(host(end).name);
    }
    if (gaps.empty()) return std::nullopt;
    finding.evidence = "in the order given, no cable leads from " + listCases(gaps);

    if (cabling_.ringOrder.empty()) {
      finding.evidence += ", and no other order closes a ring";
      finding.remedy = "name every host of the ring, or cable its two ends together";
    } else {
      std::vector<std::string> order;
      for (const size_t index : cabling_.ringOrder) order.push_back(host(index).name);
      finding.remedy = "give the launcher the hosts in the order of the cables: " + join(order, " ") +
                       ". With pipeline parallelism, add --pp N to this command";
    }
    return finding;
  }

  std::optional<Finding> orderForShape(size_t groupSize, Diagnosis& diagnosis) const {
    const size_t hosts = survey_.hosts.size();
    const Distances distances = distancesOf(survey_, cabling_);
    if (cabling_.everyPairJoined || distances.empty()) return std::nullopt;
    if (hosts > kMostHostsToOrder) {
      diagnosis.unchecked.push_back(
          {"order of hosts", "", format("the best order is calculated only for up to %zu hosts", kMostHostsToOrder)});
      return std::nullopt;
    }
    std::vector<size_t> given(hosts);
    std::iota(given.begin(), given.end(), 0);
    const std::vector<size_t> best = bestOrder(groupSize, distances);
    if (best == given) return std::nullopt;

    const bool heavy =
        detoursOf(given, groupSize, distances).inTensorGroups > detoursOf(best, groupSize, distances).inTensorGroups;
    Finding finding{.cause = Cause::kRankOrder,
                    .evidence = format("with TP=%zu and PP=%zu, the order given relays more traffic than necessary",
                                       groupSize, hosts / groupSize),
                    .cost = heavy ? "the all-reduces of every layer pass through other hosts"
                                  : "what one stage of the pipeline sends to the next passes through other hosts"};
    std::vector<std::string> names;
    for (const size_t index : best) {
      names.push_back(host(index).name);
      finding.addHost(host(index).name);
    }
    finding.remedy = "give the launcher the hosts in this order: " + join(names, " ");
    return finding;
  }

  const Survey& survey_;
  const Cabling& cabling_;
};

}  // namespace

Diagnosis judgeCabling(const Survey& survey, const Cabling& cabling) { return CablingChecks(survey, cabling).run(); }

}  // namespace spark::cluster
