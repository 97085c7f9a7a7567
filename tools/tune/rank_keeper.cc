#include "tools/tune/rank_keeper.h"

#include <poll.h>
#include <unistd.h>

#include <random>

#include "settings/environment.h"
#include "settings/values.h"
#include "spark/text.h"
#include "tools/cluster/agent_pool.h"
#include "tools/docker_flags.h"
#include "topology/files.h"

namespace spark::tune {
namespace {

using cluster::RankReport;

constexpr Duration kMoment = 200ms;
constexpr Duration kPulseMissedAfter = 2s;
constexpr Duration kTimeToExit = 3s;
constexpr int kMemoryCheckMilliseconds = 10;

// Memory is unified, so this counts what the GPU and the driver take too. It leaves out the cache of files.
uint64_t availableMemory() { return numberAfter(readText("/proc/meminfo"), "MemAvailable:") << 10; }

}  // namespace

// A warning starts with the name and the date, and its fix may name spark-net again. A long one has lost its start.
std::string lastWarningIn(const std::string& said) {
  for (const char* start : {"spark-net 2", "spark-net: "})
    if (const size_t found = said.rfind(start); found != std::string::npos) return said.substr(found);
  return said.ends_with(']') ? "..." + said : "";
}

std::vector<std::string> RankKeeper::dockerCommand() const {
  // A pull would take the whole time budget. The container ends with its input, even if this process is killed.
  std::vector<std::string> words{"docker",   "run",    "--rm", "--interactive", "--pull", "never", "--name",
                                 container_, "--gpus", "all",  "--network",     "host",   "--ipc", "host"};
  for (const std::string& flag : DockerFlags{.noDevices = !fileExists(kRdmaDevices)}.words()) words.push_back(flag);
  for (const std::string& entry : currentEnvironment())
    if (entry.starts_with("NCCL_")) words.insert(words.end(), {"-e", entry.substr(0, entry.find('='))});
  words.insert(words.end(), {"--entrypoint", kCommandInContainer, "--", plan_.image, "tune-rank"});
  return words;
}

RankReport RankKeeper::start(const cluster::StartRank& plan) {
  stop();
  plan_ = plan;
  container_ = plan.image.empty() ? "" : format("spark-net-tune-%08x", std::random_device()());
  availableAtStart_ = availableMemory();
  const std::vector<std::string> words =
      container_.empty() ? std::vector<std::string>{cluster::ownProgram(), "tune-rank"} : dockerCommand();
  try {
    child_ = std::make_unique<cluster::Child>(words);
  } catch (const Failure& failure) {
    if (container_.empty()) throw;
    return {RankReport::State::kUnable, format("%s. Install Docker, or leave out --image", failure.what())};
  }
  return pass(plan);
}

RankReport RankKeeper::pass(const cluster::Message& request) {
  if (child_) child_->send(cluster::encodeLine(request));
  return await();
}

RankReport RankKeeper::await() {
  if (!child_) return {RankReport::State::kFailed, "no rank is running"};
  child_->send("\n");
  for (const Time deadline = SteadyClock().now() + kMoment; SteadyClock().now() < deadline;) {
    std::vector<pollfd> watches;
    child_->addWatches(watches);
    poll(watches.data(), watches.size(), kMemoryCheckMilliseconds);
    child_->serve();
    if (availableMemory() + plan_.memoryLimit < availableAtStart_) {
      stop();
      return {RankReport::State::kOverMemory};
    }
    if (std::optional<RankReport> news = takeReport()) return *news;
    if (child_->outputEnded()) return explainEnd();
  }
  const bool silent = !heardAt_ || SteadyClock().now() - *heardAt_ > kPulseMissedAfter;
  return {silent ? RankReport::State::kSilent : RankReport::State::kWorking};
}

std::optional<RankReport> RankKeeper::takeReport() {
  while (const std::optional<std::string> line = cluster::takeLine(child_->output())) {
    const bool greeted = heardAt_.has_value();
    if (greeted || cluster::Greeting::from(*line)) heardAt_ = SteadyClock().now();
    if (!greeted || line->empty()) continue;
    RankReport news = std::get<RankReport>(cluster::decodeLine(*line));
    // NCCL says only that a plugin has failed. The plugin says why.
    const std::string warning = lastWarningIn(child_->lastWords());
    if (news.state == RankReport::State::kFailed && !warning.empty()) news.detail += ". Before that, " + warning;
    return news;
  }
  return std::nullopt;
}

RankReport RankKeeper::explainEnd() {
  const int status = child_->awaitStatus(kTimeToExit).value_or(0);
  const std::string said = child_->lastWords().empty() ? format("status %d", status) : child_->lastWords();
  if (heardAt_) return {RankReport::State::kFailed, "its process ended: " + said};
  if (container_.empty()) return {RankReport::State::kUnable, "spark-net tune-rank did not start (" + said + ")"};
  if (said.find("GLIBC_") != std::string::npos)
    return {RankReport::State::kUnable, "the image is too old for spark-net (" + said +
                                            "). Use an image with glibc 2.35 or later, such as Ubuntu 22.04"};
  return {RankReport::State::kUnable,
          "Docker did not start the image (" + said +
              "). Check that `docker run --rm --pull never --gpus all --entrypoint nvidia-smi " + plan_.image +
              "` works there without sudo"};
}

RankReport RankKeeper::stop() {
  if (!child_) return {};
  child_->closeInput();
  // Killing docker would leave its container running.
  if (!child_->awaitStatus(kTimeToExit) && !container_.empty())
    cluster::Child({"docker", "rm", "--force", container_}).awaitStatus(kTimeToExit);
  child_.reset();
  heardAt_.reset();
  return {};
}

}  // namespace spark::tune
