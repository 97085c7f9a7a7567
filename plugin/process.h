// All the state that the plugin keeps for a process. It is never destroyed: NCCL's threads outlive exit handlers.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "plugin/library_alias.h"
#include "plugin/nccl_log.h"
#include "plugin/tuning.h"
#include "settings/channel_plan.h"
#include "settings/nccl_faults.h"
#include "settings/reading.h"
#include "topology/ports.h"
#include "transport/transport.h"

namespace spark::inline plugin {

inline constexpr const char* kPluginName = "spark";
// Before 2.28, NCCL does not say which communicator a connection is for, so all count as one.
inline constexpr uint64_t kNoCommId = 0;

class Process {
 public:
  struct Network {
    Network(const Settings& settings, Agreement agreement, Log& log);

    Transport transport;
    const std::vector<MergedDevice> devices;  // fixed, since NCCL keeps their numbers and names
  };

  // Reads the environment on first use. A forked child starts afresh.
  static Process& get();

  NcclLog& log() { return log_; }
  const TuningPolicy& tuning() const { return tuning_; }

  // Started on first use, which sets NCCL's channels and threads. A process that only loads the tuner never starts it.
  Network& network();
  static Transport* startedTransport();  // null until then
  void requireGoodSettings() const;
  bool offersCollNet() const { return !bypassed() && settings_.collNet; }
  void surviveUnload(const DefaultName& name);

  // Advice is of use only to a job that spans hosts. The tuner is told whether it does; where NCCL has not loaded ours,
  // a connection is the best sign.
  void noteCommunicator(size_t nodes);
  void noteConnection();

  // Whether the profile fits that communicator, for as long as the result is held.
  std::shared_ptr<void> noteFit(uint64_t commId, bool fits);
  // None, unless the profile is known to fit.
  Adjustments adjustmentsFor(uint64_t commId) const;

 private:
  Process();

  bool bypassed() const { return !otherNetwork_.empty(); }
  void startNetwork();
  std::optional<nccl::Release> ncclRelease() const;
  void giveAdvice();

  static void beforeFork();
  static void afterForkInParent();
  static void afterForkInChild();

  const Environment environment_;
  const Reading reading_;
  const std::string otherNetwork_;  // the one that NCCL_NET names, unless it is ours
  const std::string otherTuner_;    // a library that NCCL takes in place of our tuner, unasked
  const TuningPolicy tuning_;
  const Settings settings_;  // with the profile's adjustments
  const nccl::ChannelPlan channels_;
  NcclLog log_;

  std::atomic<Network*> network_ = nullptr;
  std::atomic<bool> tunerLoaded_ = false;
  std::atomic<bool> advised_ = false;
  std::optional<Warning> lateOverrides_;  // written before `network_`
  std::atomic<bool> saidLateOverrides_ = false;
  std::optional<Warning> survivalFailure_;
  std::map<std::pair<uint64_t, bool>, std::weak_ptr<void>> fits_;
  Process* const inherited_;  // the parent's, which NCCL may still point into
};

}  // namespace spark::inline plugin
