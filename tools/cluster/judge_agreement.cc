// What shows when hosts are compared, with no probe.
#include <functional>
#include <map>
#include <set>

#include "settings/reading.h"
#include "spark/text.h"
#include "tools/cluster/cluster_doctor.h"
#include "tools/cluster/judging.h"
#include "tools/host/profile_context.h"
#include "topology/wording.h"

namespace spark::cluster {
namespace {

// Ranks that differ in these get different channels or algorithms, which the plugin refuses.
constexpr std::array kAgreedVariables{"NCCL_SPARK_CHANNELS", "NCCL_SPARK_TUNER",   "NCCL_SPARK_RELAXED_ORDERING",
                                      "NCCL_MAX_NCHANNELS",  "NCCL_MIN_NCHANNELS", "NCCL_ALGO",
                                      "NCCL_PROTO",          "NCCL_NTHREADS",      "NCCL_SPARK_PROFILE"};

// Adds the finding if the hosts differ in the value. One whose value is empty is not known to differ.
void addIfDifferent(std::vector<Finding>& findings, const std::vector<Examination>& hosts, Finding finding,
                    const std::function<std::string(const Examination&)>& valueOf) {
  std::map<std::string, std::vector<std::string>> groups;
  for (const Examination& host : hosts) {
    const std::string value = valueOf(host);
    if (value.empty()) continue;
    groups[bounded(value, 80)].push_back(host.host.name);
    finding.addHost(host.host.name);
  }
  if (groups.size() < 2) return;
  std::vector<std::string> cases;
  for (const auto& [value, names] : groups) cases.push_back(value + " on " + listSome(names, 4));
  finding.evidence += " is " + listCases(cases);
  findings.push_back(std::move(finding));
}

std::string joinDistinct(const std::set<std::string>& values) {
  std::vector<std::string> known(values.begin(), values.end());
  std::erase(known, "");
  return join(known, " and ");
}

std::string ncclReleases(const Examination& host, bool running) {
  std::set<std::string> releases;
  for (const NcclLibrary& library : host.libraries.value_or(LibraryFacts{}).nccl)
    if (library.running || !running) releases.insert(library.release);
  return joinDistinct(releases);
}

std::string firmwareOf(const Examination& host) {
  std::set<std::string> releases;
  for (const HalfDetails& half : host.halfDetails) releases.insert(half.firmware);
  return joinDistinct(releases);
}

std::string valueInForce(const Examination& host, const std::string& name) {
  if (!host.variables) return "";
  // Long ones may differ only in what a message would cut off.
  if (const std::optional<Profile> profile = profileOf(host); profile && name == kProfileVariable)
    return profileName(profile->checksum());
  for (const SettingValue& setting : host.reading().values)
    if (setting.name == name) return setting.value.empty() ? "unset" : setting.value;
  const NcclVariable* variable = host.variable(name);
  return variable && !variable->value.empty() ? variable->value : "unset";
}

std::vector<Finding> findOtherReleases(const std::vector<Examination>& hosts) {
  std::vector<Finding> findings;
  addIfDifferent(findings, hosts,
                 {.cause = Cause::kVersionMismatch,
                  .evidence = "spark-net",
                  .cost = "a job fails to start if the releases differ in their protocol or their tuner",
                  .remedy = "install the same release of spark-net on every host"},
                 [](const Examination& host) { return host.version; });

  // What is merely installed may not be what a job's container brings.
  const size_t before = findings.size();
  for (const bool running : {true, false})
    if (findings.size() == before)
      addIfDifferent(findings, hosts,
                     {.cause = Cause::kNcclMismatch,
                      .evidence = running ? "the NCCL that is running" : "the NCCL that is installed",
                      .cost = "ranks with different releases of NCCL fail to start, or hang",
                      .remedy = "use the same release of NCCL, or the same image, on every host",
                      .severity = problemIf(running)},
                     [&](const Examination& host) { return ncclReleases(host, running); });

  addIfDifferent(findings, hosts,
                 {.cause = Cause::kFirmwareMismatch,
                  .evidence = "the NIC's firmware",
                  .cost = "no harm is known, but it is one more difference to rule out",
                  .remedy = "if the hosts are the same model, update them all with fwupdmgr"},
                 firmwareOf);
  return findings;
}

// With no probe, halves in one subnet are taken to face each other.
std::vector<Link> presumedLinks(const Survey& survey) {
  std::vector<Link> links;
  for (size_t first = 0; first < survey.hosts.size(); first++)
    for (size_t second = first + 1; second < survey.hosts.size(); second++)
      for (const HalfSummary& ours : survey.hosts[first].summary.halves)
        for (const HalfSummary& theirs : survey.hosts[second].summary.halves)
          if (ours.up && theirs.up && shareASubnet(ours, theirs))
            links.push_back({{first, ours.port}, {second, theirs.port}, {{{ours.key}, {theirs.key}}}});
  return links;
}

}  // namespace

Diagnosis judgeAgreement(const std::vector<Examination>& hosts) {
  Diagnosis diagnosis;
  diagnosis.report("same releases", findOtherReleases(hosts));
  std::vector<Finding> findings;
  for (const std::string name : kAgreedVariables)
    addIfDifferent(findings, hosts,
                   {.cause = Cause::kSettingsMismatch,
                    .evidence = name,
                    .cost = "a job fails to start if its ranks disagree on the channels or the tuner",
                    .remedy = "give it the same value on every host, or unset it"},
                   [&](const Examination& host) { return valueInForce(host, name); });
  diagnosis.report("same settings", findings);
  return diagnosis;
}

}  // namespace spark::cluster

namespace spark::inline tools {

Diagnosis compareHosts(const std::vector<Examination>& hosts) {
  cluster::Survey survey;
  for (const Examination& host : hosts) survey.hosts.push_back(cluster::makeSurveyedHost(host.host.name, host));
  Diagnosis diagnosis = cluster::judgeAgreement(hosts);
  for (const Examination& host : hosts) diagnosis.hosts[host.host.name] = std::make_shared<Examination>(host);
  if (const std::vector<cluster::Link> links = cluster::presumedLinks(survey); !links.empty())
    diagnosis.report("same MTU", cluster::findOnLinks(survey, links, Cause::kMtuMismatch));
  for (const char* check : {"cabling", "packet loss", "measured speed"})
    diagnosis.unchecked.push_back({check, "", "a snapshot cannot show it; run doctor with the hosts' names"});
  return diagnosis;
}

}  // namespace spark::inline tools
