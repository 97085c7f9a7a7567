// The hardware report. It is built from a list of what is safe to publish, and not by removing what is not.
#include <set>
#include <sstream>

#include "spark/text.h"
#include "spark/version.h"
#include "tools/cluster/drawing.h"
#include "tools/tune/result.h"
#include "topology/wording.h"

namespace spark::tune {
namespace {

template <class ValuesOf>
std::string distinctAmong(const cluster::Survey& survey, ValuesOf valuesOf) {
  std::set<std::string> values;
  for (const cluster::SurveyedHost& host : survey.hosts)
    for (const std::string& value : valuesOf(host.examination))
      if (!value.empty()) values.insert(bounded(value, 60));
  return values.empty() ? "none" : join({values.begin(), values.end()}, ", ");
}

void printVersions(const Console& console, const Result& result) {
  using Texts = std::vector<std::string>;
  const auto ofSystem = [&](std::string SystemFacts::*member) {
    return distinctAmong(result.survey,
                         [&](const Examination& host) { return Texts{host.system.value_or(SystemFacts{}).*member}; });
  };
  const auto firmware = [](const Examination& host) {
    Texts releases;
    for (const HalfDetails& half : host.halfDetails) releases.push_back(half.firmware);
    return releases;
  };
  const auto variables = [](const Examination& host) {
    Texts names;
    for (const NcclVariable& variable : host.variables.value_or(std::vector<NcclVariable>{}))
      if (variable.value != kWithheld) names.push_back(variable.name);
    return names;
  };
  console.printTable(
      {{"spark-net", versionText()},
       {"NCCL", result.profile.nccl.text() + (result.profile.inImage ? ", in a container" : "")},
       {"GPU", format("%s, CUDA driver %u.%u", result.facts.gpu.c_str(), result.facts.cuda / 1000,
                      result.facts.cuda % 1000 / 10)},
       {"Hosts", format("%zu, of the model %s", result.survey.hosts.size(), ofSystem(&SystemFacts::product).c_str())},
       {"Kernel", ofSystem(&SystemFacts::kernel)},
       {"NIC firmware", distinctAmong(result.survey, firmware)},
       {"Variables set", distinctAmong(result.survey, variables)}});
  console.out << '\n';
}

}  // namespace

std::string reportText(const Result& result) {
  const Diagnosis& diagnosis = result.diagnosis;
  std::ostringstream text;
  const Console console{text, text};
  cluster::Survey nameless = result.survey;
  std::map<std::string, std::string> aliases;
  for (size_t index = 0; index < nameless.hosts.size(); index++) {
    std::string& name = nameless.hosts[index].name;
    aliases[name] = format("host%zu", index + 1);
    name = aliases[name];
  }

  text << "### spark-net tune\n\n```text\n";
  printVersions(console, result);
  cluster::printSurvey(console, nameless);
  printComparison(console, result.tuning);
  for (const Mishap& mishap : result.tuning.mishaps)
    text << "A run of " << mishap.who << ' ' << describe(mishap.trouble.kind) << ".\n";

  text << "\nFindings of doctor:" << (diagnosis.findings.empty() ? " none\n" : "\n");
  for (const Finding& finding : diagnosis.findings) {
    std::vector<std::string> hosts;
    for (const std::string& host : finding.hosts()) hosts.push_back(aliases[host]);
    text << (finding.serious() ? "  problem " : "  advice ") << finding.id() << " on " << join(hosts, ", ") << '\n';
  }
  text << '\n' << kProfileVariable << '=' << result.profile.text() << "\n```\n";
  return text.str();
}

}  // namespace spark::tune
