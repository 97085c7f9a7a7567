// Whether NCCL's bootstrap, Gloo and Ray each find an interface that can lead to other hosts.
#include "tools/host/bootstrap.h"
#include "tools/host/checkup.h"

namespace spark::inline tools {
namespace {

void addBootstrapRemedy(Finding& finding, const Checkup& checkup, const BootstrapChoice& choice) {
  const std::string name = choice.variable;
  const std::string management = managementInterface(checkup.examined);
  const bool takesAddress = name == "VLLM_HOST_IP";
  finding.remedy = "set " + name + " to " + (takesAddress ? "this host's address on " : "") +
                   "the management interface, in the launcher too";
  if (!takesAddress && isPlainName(management)) finding.changes = {{change::SetVariable{name, management}}};
}

}  // namespace

void checkBootstrap(Checkup& checkup) {
  const char* check = "bootstrap";
  const std::vector<BootstrapChoice> choices = bootstrapChoices(checkup.examined);
  if (choices.empty()) return checkup.skip(check, kNotInSnapshot);
  std::vector<Finding> findings;
  for (const BootstrapChoice& choice : choices) {
    const bool isNccl = &choice == choices.data();
    // A launcher sets the variables of Gloo and Ray itself, so their defaults matter only where jobs start by hand.
    if (checkup.misread(choice.variable) || !(isNccl || choice.chosenByUser || checkup.jobsStartHere())) continue;
    const std::string start = checkup.describeVariable(choice.variable) + ", so " + choice.program;
    if (choice.interface.empty()) {
      findings.push_back({.cause = Cause::kSocketInterfaceAbsent,
                          .evidence = start + " finds no interface that is up with an address",
                          .cost = "the job does not start"});
    } else if (choice.staysOnHost()) {
      // Whoever names loopback itself means a job on one host.
      const bool meant = valueIn(checkup.environment, choice.variable) == choice.interface;
      findings.push_back({.cause = Cause::kBootstrapOnLoopback,
                          .evidence = start + " picks " + choice.interface + ", which other hosts cannot reach",
                          .cost = "a job that uses it cannot run on more than one host",
                          .severity = problemIf(!meant && (isNccl || choice.chosenByUser))});
    } else {
      continue;
    }
    addBootstrapRemedy(findings.back(), checkup, choice);
  }
  checkup.report(check, findings);
}

}  // namespace spark::inline tools
