#include "tools/cluster/cluster_doctor.h"

#include <nlohmann/json.hpp>

#include "spark/failure.h"
#include "spark/text.h"
#include "tools/cluster/drawing.h"
#include "tools/cluster/json_output.h"
#include "tools/cluster/judging.h"
#include "tools/cluster/surveying.h"
#include "topology/wording.h"

namespace spark::inline tools {
namespace {

struct Visit {
  cluster::Survey survey;
  std::vector<Finding> absences;
  std::vector<std::string> passedOn;
};

std::optional<size_t> tensorGroupSizeOf(const ClusterOptions& options, size_t hosts) {
  uint64_t tensor = options.tensorParallel;
  uint64_t pipeline = options.pipelineParallel;
  if (tensor == 0 && pipeline == 0) return std::nullopt;
  if (tensor == 0) tensor = hosts / pipeline;
  if (pipeline == 0) pipeline = hosts / tensor;
  if (tensor > hosts || pipeline > hosts || tensor * pipeline != hosts)
    throw Failure(Failure::Kind::kUsage,
                  format("--tp times --pp must be the number of hosts, which is %zu with this one", hosts));
  return tensor;
}

// The agents are gone before anything is printed, which may block.
Visit visitHosts(const Console& console, const ClusterOptions& options) {
  using namespace cluster;
  const Duration eachRun = checkedSeconds("--seconds", options.seconds, 0.05, kLongestRun / 1.0s);
  Progress progress(console, false);
  progress.show("Logging in");
  AgentPool agents(options.access, options.hosts, ownProgram());
  Visit visit{.absences = agents.absences(), .passedOn = agents.passedOn()};
  progress.show("Examining each host");
  visit.survey.hosts = examineHosts(agents);
  if (visit.absences.empty()) visit.survey.tensorGroupSize = tensorGroupSizeOf(options, visit.survey.hosts.size());
  if (visit.survey.hosts.size() < 2) return visit;
  progress.show("Probing every pair");
  visit.survey.reaches = probePairs(agents, visit.survey);
  visit.survey.bootstrapCalls = callBootstraps(agents, visit.survey);
  if (!options.noTraffic) visit.survey.measurements = measureLinks(agents, visit.survey, eachRun, progress);
  return visit;
}

Diagnosis judgeVisit(const Visit& visit, const ClusterOptions& options) {
  Diagnosis diagnosis;
  diagnosis.report("ssh", visit.absences);
  diagnosis.merge(cluster::judgeSurvey(visit.survey));
  Diagnosis skipped;
  for (const Finding& absence : visit.absences)
    skipped.unchecked.push_back({"cabling", absence.subjects[0].host, "spark-net did not start there"});
  // The ring may well close through the host that is missing.
  if (!visit.absences.empty())
    std::erase_if(diagnosis.findings, [](const Finding& finding) { return finding.cause == Cause::kRingOpen; });
  if (visit.survey.measurements.empty())
    for (const char* check : {"packet loss", "measured speed"})
      skipped.unchecked.push_back({check, "", options.noTraffic ? "--no-traffic" : "no two hosts are connected"});
  diagnosis.merge(skipped);
  return diagnosis;
}

}  // namespace

std::vector<Option> ClusterOptions::options() {
  std::vector<Option> all{
      {"HOST", "", "The other hosts to check, named as for ssh. The list may include this host", &hosts},
      {"--no-traffic", "", "Check the cabling but measure no speeds, so that a running job is not disturbed",
       &noTraffic},
      {"--tp", "N", "The job's tensor-parallel size, for advice on the order of the hosts", &tensorParallel},
      {"--pp", "N", "The job's pipeline-parallel size. One of --tp and --pp is enough", &pipelineParallel},
      {"--seconds", "SECONDS", "How long each measurement lasts (default: 0.25)", &seconds}};
  for (const Option& option : access.options()) all.push_back(option);
  return all;
}

Exit doctorCluster(Console& console, const ClusterOptions& options) {
  const Visit visit = visitHosts(console, options);
  const Diagnosis diagnosis = judgeVisit(visit, options);
  if (console.json) {
    console.print(cluster::surveyJson(visit.survey, diagnosis));
    return diagnosis.exit();
  }
  if (!visit.passedOn.empty() && visit.survey.hosts.size() > 1)
    console.out << "These variables were passed on to every host that does not set them: "
                << listSome(visit.passedOn, 6) << "\n\n";
  cluster::printSurvey(console, visit.survey);
  printDiagnosis(console, diagnosis);
  return diagnosis.exit();
}

}  // namespace spark::inline tools
