#include "tools/host/checkup.h"

#include "spark/text.h"
#include "topology/wording.h"

namespace spark::inline tools {

Checkup::Checkup(const Examination& examination)
    : examined(examination),
      environment(examination.environment()),
      reading(examination.reading()),
      choice(pluginChoice(environment)) {}

void Checkup::report(const std::string& check, std::vector<Finding> findings) {
  for (Finding& finding : findings) {
    finding.addHost(examined.host.name);
    for (Change& change : finding.changes) change.host = examined.host.name;
  }
  diagnosis.report(check, findings);
}

bool Checkup::misread(const std::string& name) const {
  const NcclVariable* variable = examined.variable(name);
  return variable && isMisread(*variable);
}

void Checkup::skip(const std::string& check, const std::string& why) {
  diagnosis.unchecked.push_back({check, examined.host.name, why});
}

std::string Checkup::describeVariable(const std::string& name) const {
  constexpr size_t kLongestShown = 120;
  const NcclVariable* variable = examined.variable(name);
  if (!variable) return name + " is unset";
  const std::string files = variable->file.empty() ? listSome(variable->profiles, 2) : variable->file;
  return name + "=" + bounded(variable->value, kLongestShown) + (files.empty() ? "" : " (in " + files + ")");
}

Diagnosis diagnoseHost(const Examination& examination) {
  Checkup checkup(examination);
  checkPorts(checkup);
  checkNccl(checkup);
  checkBootstrap(checkup);
  checkProfile(checkup);
  checkSystem(checkup);
  checkup.diagnosis.hosts[examination.host.name] = std::make_shared<Examination>(examination);
  return std::move(checkup.diagnosis);
}

}  // namespace spark::inline tools
