#include "plugin/process.h"

#include <pthread.h>

#include <mutex>

#include "plugin/nccl_release.h"
#include "plugin/overrides.h"
#include "plugin/safe_setenv.h"
#include "settings/values.h"
#include "spark/failure.h"
#include "spark/text.h"
#include "spark/version.h"

namespace spark::inline plugin {
namespace {

constinit std::mutex startMutex;  // held while a Process or its Network is made, and across fork
constinit std::atomic<Process*> current = nullptr;
constinit Process* parents = nullptr;

std::string otherNetworkIn(const Environment& environment) {
  const std::string name = valueIn(environment, "NCCL_NET");
  return lowerCase(name) == kPluginName ? "" : name;
}

// Unless a tuner is named, NCCL tries the default name before it looks in its network plugin.
std::string otherTunerIn(const Environment& environment) {
  return valueIn(environment, "NCCL_TUNER_PLUGIN").empty() ? otherLibraryNamed(kDefaultTuner) : "";
}

Settings withTunerIf(bool acts, Settings settings) {
  settings.tuner = settings.tuner && acts;
  return settings;
}

Warning adviceAgainstTuner(const std::string& library, const TuningPolicy& lost) {
  return {Cause::kTunerDisplaced,
          format("NCCL uses %s instead of the plugin's tuner%s", library.c_str(),
                 lost.leaveOutLl128 ? ", so LL128 may run on relaxed-order memory" : ""),
          "remove that library, or set NCCL_TUNER_PLUGIN=libnccl-net-spark.so"};
}

}  // namespace

Process::Network::Network(const Settings& settings, Agreement agreement, Log& log)
    : transport(settings, agreement, log), devices(mergedDevices(transport.snapshot(), settings)) {}

Process::Process()
    : environment_(currentEnvironment()),
      reading_(readSettings(environment_, findSavedProfile(environment_))),
      otherNetwork_(otherNetworkIn(environment_)),
      otherTuner_(!bypassed() && reading_.settings.tuner ? otherTunerIn(environment_) : ""),
      tuning_(tuningPolicy(environment_, withTunerIf(!bypassed() && otherTuner_.empty(), reading_.settings))),
      settings_(adjusted(reading_.settings, tuning_.profile.adjustments)),
      channels_(nccl::planChannels(environment_, bypassed() ? 0 : settings_.channels)),
      log_(environment_),
      inherited_(parents) {
  if (inherited_) log_.setLogger(inherited_->log_.currentLogger());
}

Process& Process::get() {
  if (Process* process = current) return *process;
  const std::lock_guard lock(startMutex);
  if (!current) current = new Process;
  return *current;
}

Process::Network& Process::network() {
  if (!network_) startNetwork();
  return *network_;
}

void Process::startNetwork() {
  const bool limitsChannels = !bypassed() && (reading_.settings.channels != 0 || tuning_.enabled);
  const nccl::ThreadPlan threads = nccl::planThreads(environment_, limitsChannels ? ncclRelease() : std::nullopt);
  const Overrides overrides = planOverrides(environment_, channels_, threads, tunerLoaded_);
  const Agreement agreement{overrides.channelCap, tuningHash(kTunerTable, tuning_, overrides.threads),
                            settings_.profile.empty() ? 0 : parseProfile(settings_.profile).checksum()};
  {
    const std::lock_guard lock(startMutex);
    if (network_) return;
    for (const auto& [name, value] : overrides.assignments) safeSetenv(name, value);
    if (!bypassed())
      for (const auto& [name, value] : collNetOverrides(environment_, settings_.collNet)) safeSetenv(name, value);
    lateOverrides_ = overrides.warning;
    network_ = new Network(settings_, agreement, log_);
  }
  // Handlers registered last run first. So ours stop the transport before those of any library that it calls.
  [[maybe_unused]] static const int registered = pthread_atfork(beforeFork, afterForkInParent, afterForkInChild);

  if (bypassed()) return;
  if (tuning_.userAlgorithms == "ring") network().transport.noteOnlyRingSoFar();
  log_.info(format("spark-net %s, channel cap %s, tuner %s (hash %08x)", versionText(),
                   agreement.channelCap ? std::to_string(agreement.channelCap).c_str() : "none",
                   tuning_.enabled ? "on" : "off", agreement.tunerHash));
  if (!settings_.profile.empty()) log_.info("profile " + settings_.profile);
  for (const MergedDevice& device : network().devices) log_.info(device.description);
  for (const Warning& error : reading_.errors) log_.alertOnce(error);
  for (const Warning& warning : reading_.warnings) log_.alertOnce(warning);
  log_.flush();
}

std::optional<nccl::Release> Process::ncclRelease() const {
  return findNcclRelease(reinterpret_cast<const void*>(log_.currentLogger()));
}

// Not a reason to fail init, after which NCCL would move this rank alone to another transport without a word.
void Process::requireGoodSettings() const {
  if (!reading_.errors.empty()) throw Failure(Failure::Kind::kUsage, reading_.errors.front());
}

void Process::surviveUnload(const DefaultName& name) {
  if (bypassed()) return;
  try {
    answerTo(name);
  } catch (const Failure& failure) {
    const std::lock_guard lock(startMutex);
    survivalFailure_ = failure.warning();
  }
}

void Process::noteCommunicator(size_t nodes) {
  tunerLoaded_ = true;
  if (Transport* transport = startedTransport()) transport->noteOnlyRingSoFar();
  if (nodes > 1) giveAdvice();
}

void Process::noteConnection() {
  if (!tunerLoaded_) giveAdvice();
  // Not part of the advice, which the communicator on the other network has already drawn.
  network();
  if (lateOverrides_ && !saidLateOverrides_.exchange(true)) log_.alertOnce(*lateOverrides_);
}

std::shared_ptr<void> Process::noteFit(uint64_t commId, bool fits) {
  const std::lock_guard lock(startMutex);
  std::erase_if(fits_, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<void> hold = fits_[{commId, fits}].lock();
  if (!hold) fits_[{commId, fits}] = hold = std::make_shared<bool>();
  return hold;
}

Adjustments Process::adjustmentsFor(uint64_t commId) const {
  const std::lock_guard lock(startMutex);
  const auto noted = [&](bool fits) {
    const auto found = fits_.find({commId, fits});
    return found != fits_.end() && !found->second.expired();
  };
  return noted(true) && !noted(false) ? tuning_.profile.adjustments : Adjustments{};
}

void Process::giveAdvice() {
  if (advised_.exchange(true)) return;
  if (bypassed()) {
    log_.alertOnce({Cause::kPluginBypassed,
                    "NCCL_NET=" + otherNetwork_ +
                        " bypasses the plugin, so its network, its channel cap and its tuner are not used",
                    "unset NCCL_NET, or set it to spark"});
    return;
  }
  for (const Warning& warning : reading_.ignored) log_.alertOnce(warning);
  if (channels_.overruled) log_.alertOnce(channels_.overruled->warning());
  if (!otherTuner_.empty())
    log_.alertOnce(adviceAgainstTuner(otherTuner_, tuningPolicy(environment_, reading_.settings)));
  if (const std::optional<nccl::Release> release = ncclRelease())
    if (const nccl::KnownFault* fault = nccl::knownFault(*release))
      log_.alertOnce({Cause::kNcclReleaseFaulty,
                      format("NCCL %s %s, which no plugin can fix", release->text().c_str(), fault->symptom),
                      format("use NCCL %s", fault->replacement)});

  std::unique_lock lock(startMutex);
  const std::optional<Warning> survivalFailure = survivalFailure_;
  lock.unlock();
  if (survivalFailure) log_.alertOnce(*survivalFailure);
}

Transport* Process::startedTransport() {
  const Process* process = current;
  Network* network = process ? process->network_.load() : nullptr;
  return network ? &network->transport : nullptr;
}

void Process::beforeFork() {
  startMutex.lock();
  if (Transport* transport = startedTransport()) transport->beforeFork();
}

void Process::afterForkInParent() {
  if (Transport* transport = startedTransport()) transport->afterForkInParent();
  startMutex.unlock();
}

void Process::afterForkInChild() {
  if (Transport* transport = startedTransport()) transport->afterForkInChild();
  if (current) parents = current.exchange(nullptr);
  startMutex.unlock();
}

}  // namespace spark::inline plugin
