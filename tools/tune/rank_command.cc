// The hidden command that runs NCCL for `tune`, on a host or in its container. NCCL reads its settings once, so each
// set of them needs a new process. Like an agent, it obeys its standard input and ends with it.
#include <unistd.h>

#include <cstdlib>

#include "settings/reading.h"
#include "settings/values.h"
#include "tools/cluster/caller.h"
#include "tools/docker_flags.h"
#include "tools/host/plugin_choice.h"
#include "tools/host/readers.h"
#include "tools/tune/collective_timer.h"
#include "topology/files.h"
#include "transport/os/system_cpu_latency.h"
#include "transport/os/thread.h"

namespace spark::tune {
namespace {

using cluster::RankReport;
using cluster::StartRank;

// A Failure in `step` means that no run can work here.
template <class Step>
std::optional<RankReport> unableAfter(Step step, const std::string& what, const std::string& remedy) {
  try {
    step();
    return std::nullopt;
  } catch (const Failure& failure) {
    return RankReport{RankReport::State::kUnable, what + " (" + failure.what() + "). " + remedy};
  }
}

// The user's own settings may turn the plugin on for every job.
void turnPluginOff(const Environment& environment) {
  const PluginChoice choice = pluginChoice(environment);
  if (!choice.library.empty()) setenv("NCCL_NET_PLUGIN", "none", 1);
  if (choice.demanded) setenv("NCCL_NET", "IB", 1);
  if (valueIn(environment, "NCCL_TUNER_PLUGIN").find("spark") != std::string::npos)
    setenv("NCCL_TUNER_PLUGIN", "none", 1);
}

class TuningRank {
 public:
  [[noreturn]] void serve() {
    startThread("spark-pulse", [this] {
      for (;; std::this_thread::sleep_for(250ms)) caller_.say("");
    }).detach();
    for (;;) caller_.say(cluster::encodeLine(answer(caller_.take())));
  }

 private:
  RankReport answer(const std::string& line) {
    try {
      return std::visit([this](const auto& request) { return this->obey(request); }, cluster::decodeLine(line));
    } catch (const std::exception& error) {
      return {RankReport::State::kFailed, error.what()};
    }
  }

  RankReport obey(const auto& /*request*/) { return {RankReport::State::kFailed, "a request that is not for a rank"}; }

  RankReport obey(const StartRank& plan) {
    plan_ = plan;
    // A rank that has finished a step hears nothing until the others have.
    caller_.setSilenceLimit(plan.timeout + 60s);
    for (const std::string& entry : plan.variables)
      setenv(entry.substr(0, entry.find('=')).c_str(), entry.c_str() + entry.find('=') + 1, 1);

    const bool inImage = !plan.image.empty();
    const std::string path = !plan.nccl.empty()             ? plan.nccl
                             : fileExists(plan.callersNccl) ? plan.callersNccl
                                                            : likeliestNccl();
    const char* noGpuRemedy =
        inImage ? "Check that nvidia-smi works there under docker run --gpus all"
                : "Check that nvidia-smi works there. Without a GPU, spark-net bench measures the network alone";
    std::optional<RankReport> unable = unableAfter([&] { cuda_.emplace(); }, "there is no CUDA driver", noGpuRemedy);
    if (!unable)
      unable = unableAfter([&] { nccl_.emplace(path); }, "NCCL cannot be loaded",
                           inImage ? "Name the libnccl.so.2 in the image with --nccl FILE"
                                   : "Name your job's image with --image IMAGE, or its libnccl.so.2 with --nccl FILE");
    if (!unable) unable = unableAfter([&] { cuda_->openGpu(); }, "no GPU can be used", noGpuRemedy);
    if (!unable && plan.network == StartRank::Network::kPlugin)
      unable = unableAfter([&] { loadPlugin(); }, "the plugin cannot be loaded",
                           "Install the same release of spark-net on every host");
    if (unable) return *unable;
    if (plan.network != StartRank::Network::kPlugin) prepareStock();

    cluster::RankFacts facts{cuda_->gpuName(), cuda_->version(), nccl_->version(), path};
    if (plan.rank == 0) facts.id = nccl_->makeId();
    return {.facts = facts};
  }

  void prepareStock() {
    const Examination here = glanceAtThisHost();
    turnPluginOff(here.environment());
    // An owner can ask for quick wake-ups too, so the plugin gets no credit for that.
    const Settings settings = here.reading().settings;
    if (plan_.network != StartRank::Network::kStockAtItsBest || !settings.holdCpuLatency ||
        summarize(here.host, settings).contacts.front().address.isLoopback())
      return;
    try {
      quickWaking_ = SystemCpuLatency(descriptors_).hold(kWakeLimit);
    } catch (const Failure&) {
      // Then the plugin cannot either.
    }
  }

  // NCCL finds it by its name, since it is loaded already.
  void loadPlugin() { *SharedLibrary(findOwnLibrary()).find<TunerTrialSlot>(kTunerTrialSymbol) = &trial_; }

  RankReport obey(const cluster::JoinRanks& request) {
    nccl_.value().join(request.id, plan_.rank, plan_.ranks);
    timer_.emplace(*cuda_, *nccl_, plan_);
    return {};
  }

  RankReport obey(const cluster::TimeCollective& request) {
    trial_ = {.collective = request.cell.collective, .wanted = request.choice};
    const CollectiveTimer::Result result = timer_.value().time(request);
    if (result.wrongAt) return {RankReport::State::kWrongValue, format("value %zu of the result", *result.wrongAt)};
    return {.each = result.each, .chosen = trial_.chosen};
  }

  cluster::Caller caller_;
  StartRank plan_;
  TunerTrial trial_;
  DescriptorTable descriptors_;
  std::unique_ptr<CpuLatency::Hold> quickWaking_;
  std::optional<CudaDriver> cuda_;
  std::optional<NcclLibrary> nccl_;
  std::optional<CollectiveTimer> timer_;
};

class RankCommand final : public Command {
 public:
  Usage usage() override { return {.name = "tune-rank", .examples = {"spark-net tune spark-b"}}; }

  Exit run(Console& /*console*/) override {
    if (isatty(STDIN_FILENO) == 1)
      throw Failure(Failure::Kind::kUsage,
                    "tune-rank is an internal command, which tune starts on each host. Run spark-net tune HOST");
    TuningRank().serve();
  }
};

}  // namespace
}  // namespace spark::tune

std::unique_ptr<spark::Command> spark::makeRankCommand() { return std::make_unique<tune::RankCommand>(); }
