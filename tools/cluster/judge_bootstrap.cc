// Findings about the addresses on which a job's ranks would find each other.
#include <map>

#include "spark/text.h"
#include "tools/cluster/judging.h"

namespace spark::cluster {

Diagnosis judgeBootstrap(const Survey& survey) {
  const auto hasNoTcpAtAll = [&](const BootstrapCall& call) {
    return std::ranges::any_of(survey.reaches, [&](const Reach& reach) {
      return reach.noControlLink && reach.first == std::min(call.from, call.to) &&
             reach.second == std::max(call.from, call.to);
    });
  };
  std::map<std::string, std::vector<const BootstrapCall*>> failedByVariable;
  for (const BootstrapCall& call : survey.bootstrapCalls)
    if (!call.failure.empty() && !hasNoTcpAtAll(call)) failedByVariable[call.choice.variable].push_back(&call);

  Diagnosis diagnosis;
  for (const auto& [variable, calls] : failedByVariable) {
    const BootstrapChoice& example = calls[0]->choice;
    Finding finding{.cause = Cause::kBootstrapBlocked,
                    .cost = "the job hangs or fails as it starts",
                    .remedy = "set " + variable +
                              " on every host for a network that joins them all, or let the firewall pass TCP "
                              "between those addresses on any port",
                    // A launcher sets the variables of Gloo and Ray itself.
                    .severity = problemIf(example.chosenByUser || variable.starts_with("NCCL_"))};
    std::vector<std::string> cases;
    for (const BootstrapCall* call : calls) {
      finding.addHost(survey.hosts[call->to].name);
      cases.push_back(format("%s cannot connect to %s on %s of %s (%s)", survey.hosts[call->from].name.c_str(),
                             call->choice.address.text().c_str(), call->choice.interface.c_str(),
                             survey.hosts[call->to].name.c_str(), call->failure.c_str()));
    }
    finding.evidence =
        std::string(example.program) + " picks an address that other hosts cannot reach: " + listCases(cases);
    diagnosis.findings.push_back(std::move(finding));
  }
  if (survey.bootstrapCalls.empty())
    diagnosis.unchecked.push_back({"bootstrap between hosts", "", "NCCL picks no address that could be tested"});
  return diagnosis;
}

}  // namespace spark::cluster
