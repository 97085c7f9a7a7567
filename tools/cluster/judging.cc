#include "tools/cluster/judging.h"

#include <map>

#include "spark/text.h"
#include "tools/cluster/addressing.h"
#include "tools/cluster/speed.h"
#include "tools/host/profile_context.h"
#include "topology/subnets.h"

namespace spark::cluster {
namespace {

// A host's guess gives way to what the probes showed of the same thing.
bool isSuperseded(const Finding& own, const std::string& host, const Diagnosis& probed) {
  static const std::map<Cause, Cause> kBetter{{Cause::kArpFlux, Cause::kArpFlux},
                                              {Cause::kMtuSmall, Cause::kMtuMismatch},
                                              {Cause::kPacketLoss, Cause::kLossyPath},
                                              {Cause::kCongestion, Cause::kCongestedPath}};
  const auto better = kBetter.find(own.cause);
  if (better == kBetter.end()) return false;
  return std::any_of(probed.findings.begin(), probed.findings.end(), [&](const Finding& finding) {
    return finding.cause == better->second && std::ranges::count(finding.subjects, host, &Subject::host) != 0;
  });
}

// Each host has checked its own ports.
Diagnosis judgeProfile(const Survey& survey, const Cabling& cabling) {
  const std::optional<Profile> profile = profileOf(survey.hosts[0].examination);
  const std::string shape = shapeOf(survey, cabling);
  if (!profile || (profile->ranks == survey.hosts.size() && profile->shape == shape)) return {};
  // As with TP=2 on four hosts.
  if (profile->ranks < survey.hosts.size() && survey.hosts.size() % profile->ranks == 0)
    return {
        .unchecked = {{"the profile's cabling", "",
                       format("it applies only to communicators of %zu hosts, so name only those", profile->ranks)}}};
  Finding finding = staleProfile(*profile, format("on %zu hosts (cabling: %s)", profile->ranks, profile->shape.c_str()),
                                 format("these are %zu (cabling: %s)", survey.hosts.size(), shape.c_str()));
  if (profile->ranks != survey.hosts.size())
    finding.cost = format("it applies only to communicators of %zu hosts", profile->ranks);
  for (const SurveyedHost& host : survey.hosts) finding.addHost(host.name);
  Diagnosis diagnosis;
  diagnosis.report("profile", {finding});
  return diagnosis;
}

// Two ports that are alone on a switch look like a cable, unless they run at different speeds.
bool showsNoSwitch(const Survey& survey, const Cabling& cabling) {
  const auto sameSpeed = [&](const Link& link) {
    return survey.summary(link.first).find(link.paths[0].local.half)->wireMbps ==
           survey.summary(link.second).find(link.paths[0].remote.half)->wireMbps;
  };
  return !cabling.links.empty() && cabling.links.size() == cabling.segments.size() &&
         std::ranges::all_of(cabling.links, sameSpeed);
}

}  // namespace

bool shareASubnet(const HalfSummary& one, const HalfSummary& other) {
  for (const GidSummary& ours : one.gids)
    for (const GidSummary& theirs : other.gids)
      if (isConfigured(ours) && isConfigured(theirs) && ours.gid != theirs.gid && inOneSubnet(ours, theirs))
        return true;
  return false;
}

bool shareASubnet(const Survey& survey, PortId one, PortId other) {
  for (const HalfSummary& ours : survey.summary(one).halves)
    for (const HalfSummary& theirs : survey.summary(other).halves)
      if (ours.port == one.port && theirs.port == other.port && shareASubnet(ours, theirs)) return true;
  return false;
}

Diagnosis judgeSurvey(const Survey& survey) {
  const Cabling cabling(survey);
  Diagnosis probed;
  if (survey.hosts.size() > 1) {
    std::vector<Examination> examinations;
    for (const SurveyedHost& host : survey.hosts) examinations.push_back(host.examination);
    for (const Diagnosis& part : {judgeAgreement(examinations), judgeCabling(survey, cabling), judgeBootstrap(survey),
                                  judgeLinks(survey, cabling), judgeSpeeds(survey), judgeProfile(survey, cabling)})
      probed.merge(part);
  }

  Diagnosis diagnosis;
  const AddressPlan addresses(survey, cabling);
  // Addresses must not follow cables that are about to be moved.
  const bool crossed = probed.has(Cause::kCablesCrossed);
  for (size_t host = 0; host < survey.hosts.size(); host++) {
    Diagnosis own = diagnoseHost(survey.hosts[host].examination);
    std::erase_if(own.findings,
                  [&](const Finding& finding) { return isSuperseded(finding, survey.hosts[host].name, probed); });
    for (Finding& finding : own.findings)
      if (finding.cause == Cause::kHalfWithoutAddress && !crossed)
        finding.changes = addresses.changesFor(finding.subjects);
    diagnosis.merge(own);
  }
  // A host's counters since boot have been outdone by those of the measurements.
  if (!survey.measurements.empty())
    std::erase_if(diagnosis.unchecked, [](const Unchecked& entry) { return entry.check == "counters"; });
  diagnosis.merge(probed);
  if (showsNoSwitch(survey, cabling))
    for (Finding& finding : diagnosis.findings) finding.remedyOnSwitch.clear();
  return diagnosis;
}

}  // namespace spark::cluster
