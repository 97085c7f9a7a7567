// Findings about ports that do reach each other: their halves, addresses and MTU.
#include "spark/text.h"
#include "tools/cluster/judging.h"
#include "tools/cluster/speed.h"
#include "topology/subnets.h"
#include "topology/wording.h"

namespace spark::cluster {
namespace {

// Null for hosts that were only compared.
const Reach* reachOf(const Survey& survey, const Link& link) {
  const auto found = std::find_if(survey.reaches.begin(), survey.reaches.end(), [&](const Reach& reach) {
    return reach.first == link.first.host && reach.second == link.second.host;
  });
  return found == survey.reaches.end() ? nullptr : &*found;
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
  const Reach& reach = *reachOf(survey, link);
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

std::vector<Finding> findArpFlux(const Survey& survey, const Cabling& cabling) {
  Finding finding{.cause = Cause::kArpFlux,
                  .cost =
                      "the plugin is not affected as long as there are link-local addresses, but NCCL's own transport "
                      "loses a half or fails",
                  .remedy = kArpFluxRemedy};
  std::vector<std::string> cases;
  for (const Link& link : cabling.links) {
    if (!showsArpFlux(survey, link)) continue;
    for (const PortId port : {link.first, link.second})
      if (invitesArpFlux(survey, port)) finding.addHost(survey.hosts[port.host].name);
    cases.push_back("not every half works between " + survey.name(link.first) + " and " + survey.name(link.second));
    if (link.paths.size() >= pathsToExpect(survey, link)) continue;
    finding.severity = Severity::kProblem;
    finding.cost = "the port loses half of its bandwidth";
  }
  if (cases.empty()) return {};
  finding.evidence = "halves share a subnet and the wrong one answers ARP, so over IPv4 " + listCases(cases);
  for (const std::string& host : finding.hosts()) finding.changes.push_back({change::StrictArp{}, host});
  return {finding};
}

// The survey knows more than a job does: which probes did not end, and what else would look the same.
bool isExplainedOtherwise(const Survey& survey, const Link& link, Cause cause) {
  if (cause == Cause::kHalfUnreachable) return !reachOf(survey, link)->finished || showsArpFlux(survey, link);
  return cause == Cause::kJumboFramesDropped &&
         std::ranges::any_of(link.paths, [&](const Candidate& path) { return isLossy(survey, link, path); });
}

void addMtuChanges(const Survey& survey, const Link& link, Finding& finding) {
  constexpr uint32_t kJumboFrame = 9000;
  const bool firstIsSmaller = survey.hosts[link.first.host].name == finding.subjects.at(0).host;
  const Examination& small = survey.hosts[(firstIsSmaller ? link.first : link.second).host].examination;
  const SurveyedHost& large = survey.hosts[(firstIsSmaller ? link.second : link.first).host];
  const HalfInfo* faced = findHalf(large, (firstIsSmaller ? link.paths[0].remote : link.paths[0].local).half);
  const std::vector<Interface>& interfaces = large.examination.host.interfaces;
  const auto match = std::ranges::find(interfaces, faced->interface, &Interface::name);
  for (const Subject& subject : finding.subjects)
    if (const HalfInfo* half = small.half(subject.half); half && !half->infiniBand)
      finding.changes.push_back(
          {change::SetMtu{half->interface, match != interfaces.end() && match->mtu > 1500 ? match->mtu : kJumboFrame},
           subject.host});
}

}  // namespace

std::vector<Finding> findOnLinks(const Survey& survey, const std::vector<Link>& links, Cause cause) {
  std::vector<Finding> gathered;
  std::vector<std::string> cases;
  for (const Link& link : links) {
    const Reach* reach = reachOf(survey, link);
    for (Finding& finding : pathFindings(survey.summary(link.first), survey.summary(link.second), link.paths,
                                         reach ? reach->failed : std::vector<FailedProbe>{})) {
      if (finding.cause != cause || isExplainedOtherwise(survey, link, cause)) continue;
      if (cause == Cause::kMtuMismatch) addMtuChanges(survey, link, finding);
      cases.push_back(finding.evidence);
      if (gathered.empty()) {
        gathered.push_back(std::move(finding));
        continue;
      }
      gathered[0].subjects.insert(gathered[0].subjects.end(), finding.subjects.begin(), finding.subjects.end());
      gathered[0].changes.insert(gathered[0].changes.end(), finding.changes.begin(), finding.changes.end());
    }
  }
  if (!gathered.empty()) gathered[0].evidence = listCases(cases);
  return gathered;
}

Diagnosis judgeLinks(const Survey& survey, const Cabling& cabling) {
  Diagnosis diagnosis;
  if (cabling.links.empty()) return diagnosis;
  diagnosis.report("ARP", findArpFlux(survey, cabling));
  for (const Cause cause : {Cause::kHalfUnreachable, Cause::kMtuMismatch, Cause::kJumboFramesDropped})
    diagnosis.report(factsOf(cause).check, findOnLinks(survey, cabling.links, cause));
  return diagnosis;
}

}  // namespace spark::cluster
