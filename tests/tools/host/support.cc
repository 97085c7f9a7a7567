#include "tests/tools/host/support.h"

#include <sstream>

namespace spark::hosttest {

std::string sourcePath(const std::string& relative) { return SPARK_SOURCE_FOLDER "/" + relative; }
std::string buildPath(const std::string& relative) { return SPARK_BUILD_FOLDER "/" + relative; }
std::string fixturePath(const std::string& name) { return sourcePath("tests/tools/host/fixtures/" + name + ".json"); }
std::string examplePath() { return sourcePath("tests/tools/host/format-1.json"); }
Examination healthySpark() {
  Examination host = loadSnapshot(examplePath());
  host.system->cpuLatencyDevice = SystemFacts::DeviceAccess::kWritable;  // newer than the frozen example
  return host;
}

Texts causesOf(const Examination& host) {
  Texts causes;
  for (const Finding& finding : diagnoseHost(host).findings) causes.emplace_back(finding.id());
  return causes;
}

Texts commandsOf(const Examination& host) {
  const Diagnosis diagnosis = diagnoseHost(host);
  Texts commands;
  for (const Finding& finding : diagnosis.findings)
    for (const Step& step : diagnosis.stepsFor(finding)) commands.push_back(step.command);
  return commands;
}

Texts commandsOf(const Examination& host, const std::vector<change::Any>& changes) {
  Texts commands;
  for (const Step& step : commandsFor(host, changes)) commands.push_back(step.command);
  return commands;
}

std::string printed(const Diagnosis& diagnosis, bool colour) {
  std::ostringstream text;
  printDiagnosis({.out = text, .err = text, .colour = colour}, diagnosis);
  return text.str();
}

testing::AssertionResult mentions(const std::string& text, const Texts& phrases) {
  for (const std::string& phrase : phrases)
    if (text.find(phrase) == std::string::npos)
      return testing::AssertionFailure() << "no '" << phrase << "' in: " << text;
  return testing::AssertionSuccess();
}

Ending Home::run(const std::string& script) const {
  const support::Launch launch{.variables = {{"HOME", path()}, {"PATH", buildPath("") + ":/usr/bin:/bin"}},
                               .withheld = {""},
                               .folder = path(),
                               .streams = support::Streams::kMerged};
  return support::Subprocess({"bash", "--norc", "-c", script}, launch).wait();
}

}  // namespace spark::hosttest
