// Findings about ports that do reach each other: their halves, addresses and MTU.
#include <map>
#include <set>

#include "spark/text.h"
#include "tools/cluster/judging.h"
#include "tools/cluster/speed.h"
#include "tools/host/remedies.h"
#include "topology/halves.h"
#include "topology/subnets.h"
#include "topology/wording.h"

namespace spark::cluster {
namespace {

constexpr uint32_t kJumboFrame = 9000;

// One finding for all the links that show a cause.
class Cases {
 public:
  Cases(const Survey& survey, Diagnosed wording) : finding(std::move(wording)), survey_(survey) {}

  void add(const std::string& text, const std::vector<size_t>& hosts) {
    if (std::find(lines_.begin(), lines_.end(), text) == lines_.end()) lines_.push_back(text);
    for (const size_t host : hosts) addHost(finding, survey_.hosts[host].name);
  }

  std::vector<Diagnosed> take() {
    if (lines_.empty()) return {};
    finding.evidence += listCases(lines_);
    return {std::move(finding)};
  }

  Diagnosed finding;

 private:
  const Survey& survey_;
  std::vector<std::string> lines_;
};

std::vector<size_t> hostsOf(const Link& link) { return {link.first.host, link.second.host}; }

std::string portsOf(const Survey& survey, const Link& link) {
  return survey.name(link.first) + " and " + survey.name(link.second);
}

const Reach& reachOf(const Survey& survey, const Link& link) {
  return *std::find_if(survey.reaches.begin(), survey.reaches.end(), [&](const Reach& reach) {
    return reach.first == link.first.host && reach.second == link.second.host;
  });
}

std::vector<const HalfSummary*> halvesOn(const Survey& survey, PortId port) {
  std::vector<const HalfSummary*> halves;
  for (const HalfSummary& half : survey.summary(port).halves)
    if (half.up && half.port == port.port) halves.push_back(&half);
  return halves;
}

// A half of the port shares an IPv4 subnet with another, and nothing keeps it from answering for that one.
bool invitesArpFlux(const Survey& survey, PortId port) {
  const SurveyedHost& host = survey.hosts[port.host];
  for (const HalfSummary* half : halvesOn(survey, port)) {
    const InterfaceDetails* details = host.examination.detailsOfInterface(findHalf(host, half->key)->interface);
    if (details && details->arpIgnore != 0) continue;
    for (const GidSummary& entry : half->gids)
      if (exposedToArpFlux(host.summary, *half, entry)) return true;
  }
  return false;
}

bool showsArpFlux(const Survey& survey, const Link& link) {
  const Reach& reach = reachOf(survey, link);
  if (!reach.ipv4Paths || !reach.finished) return false;
  if (!invitesArpFlux(survey, link.first) && !invitesArpFlux(survey, link.second)) return false;
  for (const auto& [near, far] : {std::pair(link.first, link.second), std::pair(link.second, link.first)}) {
    const std::vector<const HalfSummary*> faced = halvesOn(survey, far);
    for (const HalfSummary* half : halvesOn(survey, near))
      if (std::none_of(faced.begin(), faced.end(), [&](auto* other) { return shareASubnet(*half, *other); }))
        return false;
  }
  // Where there is nothing but IPv4 to go by, the job's own paths are short too.
  const bool onlyIpv4 = link.paths[0].local.gid.address.isV4();
  return choosePathsBetween(survey, link.first, link.second, *reach.ipv4Paths).size() <
         (onlyIpv4 ? pathsToExpect(survey, link) : link.paths.size());
}

std::vector<Diagnosed> findArpFlux(const Survey& survey, const Cabling& cabling) {
  Cases cases(survey,
              {.cause = "arp-flux",
               .evidence = "halves share a subnet and the wrong one answers ARP, so that by IPv4 ",
               .cost = "none while the plugin has link-local addresses; NCCL's own transport loses a half or fails",
               .remedy = kArpFluxRemedy,
               .advice = true});
  std::set<size_t> culprits;
  for (const Link& link : cabling.links) {
    if (!showsArpFlux(survey, link)) continue;
    std::vector<size_t> hosts;
    for (const PortId port : {link.first, link.second})
      if (invitesArpFlux(survey, port)) hosts.push_back(port.host);
    culprits.insert(hosts.begin(), hosts.end());
    cases.add("not every half passes between " + portsOf(survey, link), hosts);
    if (link.paths.size() >= pathsToExpect(survey, link)) continue;
    cases.finding.advice = false;
    cases.finding.cost = "the port loses half of its bandwidth";
  }
  for (const size_t host : culprits) appendSteps(cases.finding.steps, strictArpSteps(survey.hosts[host].examination));
  return cases.take();
}

std::vector<Diagnosed> findIdleHalves(const Survey& survey, const Cabling& cabling) {
  Cases cases(survey, {.cause = "half-unreachable",
                       .cost = "the port loses half of its bandwidth",
                       .remedy = "give those two a subnet of their own, and check that they share a VLAN; if they do, "
                                 "try another cable or switch port"});
  for (const Link& link : cabling.links) {
    const Reach& reach = reachOf(survey, link);
    if (!reach.finished || link.paths.size() >= pathsToExpect(survey, link) || showsArpFlux(survey, link)) continue;
    const HostSummary& first = survey.summary(link.first);
    const HostSummary& second = survey.summary(link.second);
    const HalfSummary* ours = twinOf(first, *first.find(link.paths[0].local.half));
    const HalfSummary* theirs = twinOf(second, *second.find(link.paths[0].remote.half));
    // A half with no address is its own host's finding.
    if (!ours || !theirs || (!ours->infiniBand && (!hasAddress(*ours) || !hasAddress(*theirs)))) continue;
    const auto probe = std::find_if(reach.failed.begin(), reach.failed.end(), [&](const FailedProbe& failed) {
      return failed.candidate.local.half == ours->key && failed.candidate.remote.half == theirs->key;
    });
    cases.add(halfOnHost(first, ours->key) + " does not reach " + halfOnHost(second, theirs->key) +
                  ", although their twins do" +
                  (probe == reach.failed.end() ? "" : " (the probe " + failureText(*probe) + ")"),
              hostsOf(link));
  }
  return cases.take();
}

std::vector<Diagnosed> findDroppedJumboFrames(const Survey& survey, const Cabling& cabling) {
  Cases cases(survey, {.cause = "jumbo-frames-dropped",
                       .remedy = "allow jumbo frames (MTU 9000) on every switch port between them, or else set MTU "
                                 "1500 on every host"});
  for (const Link& link : cabling.links) {
    // Both halves are on one wire, so a full packet on either clears it. Random loss can pass for a small MTU too.
    uint16_t passed = 0;
    uint16_t claimed = UINT16_MAX;
    bool lossy = false;
    for (const Candidate& path : link.paths) {
      passed = std::max(passed, path.mtu);
      claimed = std::min({claimed, survey.summary(link.first).find(path.local.half)->mtu,
                          survey.summary(link.second).find(path.remote.half)->mtu});
      lossy = lossy || isLossy(survey, link, path);
    }
    if (passed >= claimed || lossy) continue;
    cases.add(format("the wire between %s passes RoCE packets of %d bytes but not of %d, which both ends allow",
                     portsOf(survey, link).c_str(), passed, claimed),
              hostsOf(link));
    cases.finding.cost =
        "the plugin steps down, and " + mtuCost(passed, claimed) + "; NCCL's own transport fails with error 12";
  }
  return cases.take();
}

}  // namespace

std::vector<Diagnosed> findUnequalMtus(const Survey& survey, const std::vector<Link>& links) {
  Cases cases(survey, {.cause = "mtu-mismatch",
                       .evidence = "the RDMA MTU is ",
                       .remedy = "raise the smaller to match, and allow jumbo frames on any switch"});
  std::map<size_t, std::set<std::string>> interfaces;
  uint32_t frame = 0;
  for (const Link& link : links) {
    for (const Candidate& path : link.paths) {
      std::pair small(link.first.host, findHalf(survey.hosts[link.first.host], path.local.half));
      std::pair large(link.second.host, findHalf(survey.hosts[link.second.host], path.remote.half));
      if (small.second->mtu == large.second->mtu) continue;
      if (small.second->mtu > large.second->mtu) std::swap(small, large);
      const auto text = [&](const auto& end) {
        return format("%u for %s on %s", end.second->mtu, halfName(*end.second).c_str(),
                      survey.hosts[end.first].name.c_str());
      };
      cases.add(text(small) + " but " + text(large), {small.first});
      cases.finding.cost = "the plugin uses the smaller, and " + mtuCost(small.second->mtu, large.second->mtu) +
                           "; other programs can fail with error 12 on large transfers";
      if (!small.second->infiniBand) interfaces[small.first].insert(small.second->interface);
      for (const Interface& interface : survey.hosts[large.first].examination.host.interfaces)
        if (interface.name == large.second->interface) frame = std::max(frame, interface.mtu);
    }
  }
  for (const auto& [host, names] : interfaces)
    appendSteps(cases.finding.steps,
                mtuSteps(survey.hosts[host].examination, {names.begin(), names.end()}, frame ? frame : kJumboFrame));
  return cases.take();
}

Diagnosis judgeLinks(const Survey& survey, const Cabling& cabling) {
  Diagnosis diagnosis;
  if (cabling.links.empty()) return diagnosis;
  report(diagnosis, "both halves", findIdleHalves(survey, cabling));
  report(diagnosis, "ARP", findArpFlux(survey, cabling));
  report(diagnosis, "same MTU", findUnequalMtus(survey, cabling.links));
  report(diagnosis, "full packets", findDroppedJumboFrames(survey, cabling));
  return diagnosis;
}

}  // namespace spark::cluster
