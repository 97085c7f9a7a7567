// `spark-net tune HOST...`
#include <fstream>
#include <nlohmann/json.hpp>

#include "settings/values.h"
#include "tools/cluster/judging.h"
#include "tools/cluster/surveying.h"
#include "tools/host/profile_context.h"
#include "tools/host/readers.h"
#include "tools/tune/agent_testbed.h"
#include "tools/tune/result.h"
#include "tools/tune/search.h"
#include "topology/wording.h"

namespace spark::tune {
namespace {

using cluster::AgentPool;

Failure misuse(const std::string& text) { return {Failure::Kind::kUsage, text}; }

uint64_t sizeOption(const char* option, const std::string& text, uint64_t least, uint64_t most) {
  const auto bytes = static_cast<uint64_t>(parseSize(trimmed(text)).value_or(0));
  if (bytes >= least && bytes <= most) return bytes;
  throw misuse(format("%s is \"%s\", but must be a size from %s to %s", option, bounded(text, 40).c_str(),
                      sizeText(least).c_str(), sizeText(most).c_str()));
}

std::vector<AgentPool::Question> toEveryAgent(const AgentPool& agents, const cluster::Message& request) {
  std::vector<AgentPool::Question> questions;
  for (size_t member = 0; member < agents.members().size(); member++) questions.push_back({member, request});
  return questions;
}

void refuseToDisturb(AgentPool& agents) {
  const auto users = agents.ask<cluster::GpuUsers>(toEveryAgent(agents, cluster::ListGpuUsers{}));
  for (size_t member = 0; member < users.size(); member++)
    if (!users[member].processes.empty())
      throw Failure(Failure::Kind::kRemote,
                    format("a job is running on %s: %s. tune would slow it down, and the job would distort the "
                           "measurements. Stop it, or add --force",
                           agents.members()[member].name.c_str(), listSome(users[member].processes, 3).c_str()));
}

// An empty text removes it. Returns an object for each host.
Json store(AgentPool& agents, const std::string& text) {
  Json hosts = Json::array();
  for (const cluster::ProfileStored& stored :
       agents.ask<cluster::ProfileStored>(toEveryAgent(agents, cluster::StoreProfile{text})))
    hosts.push_back({{"host", agents.members()[hosts.size()].name}, {"file", stored.path}, {"held", stored.replaced}});
  return hosts;
}

void printStored(std::ostream& out, const Json& hosts, const std::string& text) {
  for (const Json& host : hosts) {
    const std::string held = host["held"];
    out << (!text.empty()  ? "Saved in "
            : held.empty() ? "There was no "
                           : "Removed ")
        << host["file"].get<std::string>() << " on " << host["host"].get<std::string>()
        << (held.empty() || held == text ? "" : ", which held " + held) << '\n';
  }
}

class TuneCommand final : public Command {
 public:
  Usage usage() override {
    Usage usage{
        .name = "tune",
        .summary = "Time real NCCL on these hosts' GPUs with and without the plugin, and find the fastest settings",
        .examples = {"spark-net tune spark-b --image vllm/vllm-openai --save",
                     "spark-net tune spark-b spark-c spark-d --report"},
        .options = {
            {"HOST", "", "The job's other hosts, in the job's order, named as for ssh. The list may include this host",
             &hosts_, true},
            {"--image", "IMAGE", "Run in this Docker image, which every host must have, and use its NCCL", &image_},
            {"--nccl", "FILE", "The libnccl.so.2 to use on every host, or in the image", &nccl_},
            {"--save", "", "Store the profile on every host, where the plugin and docker-args find it", &save_},
            {"--profile", "PROFILE",
             "With --save, store this profile and measure nothing. The value none removes the saved one", &given_},
            {"--report", "", "Print a report to share, with doctor's findings and no names or addresses", &report_},
            {"--plot", "FILE", "Also draw the result as an SVG file", &plot_},
            {"--budget", "SECONDS", "How long to measure (default: 270)", &budget_},
            {"--min-size", "BYTES", "The smallest collective (default: 4K)", &smallest_},
            {"--max-size", "BYTES", "The largest collective (default: 256M)", &largest_},
            {"--memory", "BYTES", "End a run that takes more than this much memory on a host (default: 2G)", &memory_},
            {"--force", "", "Measure even while a job is running", &force_}}};
    for (const Option& option : access_.options()) usage.options.push_back(option);
    return usage;
  }

  Exit run(Console& console) override { return given_.empty() ? tuneCluster(console) : storeGiven(console); }

 private:
  std::unique_ptr<AgentPool> logIn() const {
    auto agents = std::make_unique<AgentPool>(access_, hosts_, cluster::ownProgram());
    for (const Finding& absence : agents->absences())
      throw Failure(Failure::Kind::kRemote, Warning(absence.cause, absence.evidence, absence.remedy));
    return agents;
  }

  Exit storeGiven(const Console& console) const {
    if (!save_ || report_ || !plot_.empty())
      throw misuse("--profile needs --save, and cannot be used with --report or --plot");
    std::string text;
    try {
      if (lowerCase(trimmed(given_)) != "none") text = parseProfile(given_).text();
    } catch (const Failure& failure) {
      throw misuse(format("the value of --profile %s. Give the whole line that tune printed, or none", failure.what()));
    }
    const Json saved = store(*logIn(), text);
    console.json ? console.print({{"saved", saved}}) : printStored(console.out, saved, text);
    return Exit::kHealthy;
  }

  SearchPlan checkedPlan() const {
    SearchPlan plan{.sizes = sizesBetween(sizeOption("--min-size", smallest_, 1, cluster::kLargestCollective),
                                          sizeOption("--max-size", largest_, 1, cluster::kLargestCollective)),
                    .budget = cluster::checkedSeconds("--budget", budget_, 1, 86400)};
    if (plan.sizes.empty())
      throw misuse(
          "no size that tune measures is between --min-size and --max-size. Give a wider range, such as 4K to 1M");
    if (image_.starts_with('-') || image_ != printable(image_) || image_.find(' ') != std::string::npos)
      throw misuse("\"" + bounded(image_, 80) + "\" is not an image. Give its name, as in --image vllm/vllm-openai");
    if (nccl_ != printable(nccl_))
      throw misuse("--nccl must be a path in ASCII. Make a symbolic link to the library at such a path");
    // Now, rather than after minutes of measuring. What the file holds is kept until then.
    if (!plot_.empty() && !std::ofstream(plot_, std::ios::app))
      throw misuse("cannot write " + plot_ + ": " + errorText(errno));
    return plan;
  }

  Result measure(AgentPool& agents, SearchPlan plan, cluster::StartRank ranks, cluster::Progress& progress) const {
    Result result{.image = image_};
    cluster::Survey& survey = result.survey;
    progress.show("Examining the hosts and their cabling");
    survey.hosts = cluster::examineHosts(agents);
    survey.reaches = cluster::probePairs(agents, survey);
    survey.bootstrapCalls = cluster::callBootstraps(agents, survey);
    if (report_) survey.measurements = cluster::measureLinks(agents, survey, cluster::kDoctorsRun, progress);

    plan.hosts = survey.hosts.size();
    plan.environment = environmentOfRank(survey.hosts[0].examination, ranks);
    ranks.ranks = static_cast<uint32_t>(plan.hosts);
    result.profile = {.ranks = plan.hosts,
                      .inImage = !image_.empty(),
                      .shape = cluster::shapeOf(survey, cluster::Cabling(survey)),
                      .ports = portsUpText(survey.hosts[0].examination)};
    for (const cluster::SurveyedHost& host : survey.hosts)
      if (portsUpText(host.examination) != result.profile.ports) result.profile.ports = kUnlikePorts;
    result.diagnosis = cluster::judgeSurvey(survey);
    AgentTestbed testbed(agents, survey, ranks, result.profile);
    result.tuning = search(testbed, plan, [&](const std::string& step) { progress.show(step); });
    testbed.stop();
    result.facts = testbed.facts();
    result.profile.nccl = releaseOf(result.facts);
    result.profile.adjustments = result.tuning.tuned.contender.adjustments;
    result.profile.rules = result.tuning.tuned.contender.rules;
    return result;
  }

  Exit tuneCluster(const Console& console) const {
    const Time began = SteadyClock().now();
    const SearchPlan plan = checkedPlan();
    const cluster::StartRank ranks{.image = image_,
                                   .nccl = nccl_,
                                   .callersNccl = image_.empty() ? likeliestNccl() : "",
                                   .memoryLimit = sizeOption("--memory", memory_, 1 << 20, uint64_t{1} << 40),
                                   .timeout = cluster::checkedSeconds("--timeout", access_.timeout, 1, 600)};
    std::optional<cluster::Progress> progress(std::in_place, console, true);
    std::unique_ptr<AgentPool> agents = logIn();
    if (!force_) refuseToDisturb(*agents);
    Result result = measure(*agents, plan, ranks, *progress);
    result.took = SteadyClock().now() - began;

    // Neither of these may cost the user the result.
    std::vector<std::string> errors;
    Json saved = Json::array();
    try {
      if (save_ && !result.sound()) throw Failure(Failure::Kind::kRemote, "a run with the plugin gave a wrong value");
      if (save_) saved = store(*agents, result.profile.text());
    } catch (const Failure& failure) {
      errors.push_back(format("the profile is not saved on every host: %s", failure.what()));
    }
    if (!plot_.empty() && !(std::ofstream(plot_) << plotAsSvg(result)).flush())
      errors.push_back("cannot write " + plot_ + ": " + errorText(errno));
    agents.reset();
    progress.reset();

    print(console, result, saved);
    for (const std::string& error : errors) console.err << "spark-net: " << printable(error) << '\n';
    return result.sound() && errors.empty() ? Exit::kHealthy : Exit::kFindings;
  }

  void print(const Console& console, const Result& result, const Json& saved) const {
    const std::string report = report_ ? reportText(result) : "";
    if (console.json) {
      Json document = toJson(result);
      document["saved"] = saved;
      document["report"] = report_ ? Json(report) : Json();
      return console.print(document);
    }
    if (report_) {
      // People copy what follows a report with it, so that names no host either.
      console.out << report;
      if (!saved.empty()) console.err << "The profile is saved on " << saved.size() << " hosts.\n";
    } else {
      printResult(console, result);
      printStored(console.out, saved, result.profile.text());
    }
    if (!save_ && result.sound() && result.tuning.changesAnything())
      (report_ ? console.err : console.out)
          << "Set that variable on every host, or store it on all of them:\n  spark-net tune "
          << (report_ ? "HOST..." : join(hosts_, " ")) << " --save --profile " << result.profile.text() << '\n';
  }

  std::vector<std::string> hosts_;
  std::string image_;
  std::string nccl_;
  std::string given_;
  std::string plot_;
  std::string smallest_ = "4K";
  std::string largest_ = "256M";
  std::string memory_ = "2G";
  double budget_ = 270;
  bool save_ = false;
  bool report_ = false;
  bool force_ = false;
  cluster::Access access_;
};

}  // namespace
}  // namespace spark::tune

std::unique_ptr<spark::Command> spark::makeTuneCommand() { return std::make_unique<tune::TuneCommand>(); }
