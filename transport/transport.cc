#include "transport/transport.h"

#include <sys/random.h>

#include <atomic>
#include <cinttypes>
#include <mutex>
#include <thread>
#include <utility>

#include "spark/shortage.h"
#include "topology/linux_host.h"
#include "transport/engine.h"
#include "transport/os/posix_network.h"
#include "transport/os/system_cpu_latency.h"
#include "transport/os/system_verbs.h"
#include "transport/os/thread.h"
#include "transport/os/thread_workers.h"
#include "transport/status/status_server.h"

namespace spark::inline engine {
namespace {

uint64_t systemRandom() {
  uint64_t value = 0;
  while (getrandom(&value, sizeof value, 0) != sizeof value)
    if (errno != EINTR) throw Failure(Failure::Kind::kSystem, "getrandom: " + errorText(errno), errno);
  return value;
}

class NarrowedHost final : public Host {
 public:
  NarrowedHost(LinuxHost whole, Transport::Narrowing narrowing)
      : whole_(std::move(whole)), narrowing_(std::move(narrowing)) {}

  HostSnapshot scan(std::span<ibv_context* const> open) override {
    HostSnapshot taken = whole_.scan(open);
    if (narrowing_) narrowing_(taken);
    return taken;
  }
  std::optional<HalfCounters> counters(const HalfInfo& half) override { return whole_.counters(half); }

 private:
  LinuxHost whole_;
  Transport::Narrowing narrowing_;
};

}  // namespace

// What lasts from one engine to the next.
struct Transport::System {
  System(const Settings& settingsToUse, Agreement agreementToUse, Log& logToUse, Transport::Narrowing narrowing)
      : settings(settingsToUse), agreement(agreementToUse), log(logToUse) {
    const StandardDescriptorGuard standard(descriptors);
    std::string verbsError;
    try {
      // The setting is how users get round a broken driver, so not even the scan of the host may call it.
      if (!settings.ibDisable) verbs = loadSystemVerbs();
    } catch (const Failure& failure) {
      if (failure.kind() == Failure::Kind::kShortage) throw;
      verbsError = failure.what();
    }
    host.emplace(LinuxHost(verbs.get(), verbsError), std::move(narrowing));
  }

  const Settings settings;
  const Agreement agreement;
  Log& log;
  std::unique_ptr<Verbs> verbs;
  std::optional<NarrowedHost> host;
  SteadyClock clock;
  DescriptorTable descriptors;
  SystemCpuLatency cpuLatency{descriptors};
  History history;
};

// An engine with what it runs on. The engine goes first, and so cancels the work that has not begun.
class Transport::ThreadedService final : public Service {
 public:
  ThreadedService(System& system, std::mutex& lock)
      : system_(system),
        lock_(lock),
        network_(system.descriptors),
        engine_({system.verbs.get(), *system.host, network_, workers_, system.cpuLatency, system.clock, system.log,
                 systemRandom},
                system.settings, system.agreement, system.history) {
    try {
      statusServer_.emplace(network_.listenLocally(format("%s%016" PRIx64, kStatusSocketPrefix, systemRandom())));
    } catch (const Failure& failure) {
      system.log.info(format("spark-net top will not see this process: %s", failure.what()));
    }
    thread_ = startThread("spark-service", [this] { serve(); });
  }

  ~ThreadedService() override {
    stopping_ = true;
    network_.wake();
    thread_.join();
  }

  Engine& engine() override { return engine_; }

 private:
  // The process may exit as soon as its last connection is closed.
  struct LogFlush {
    Log& log;
    ~LogFlush() { log.flush(); }
  };

  void serve() {
    while (!stopping_) network_.wait(serveOnce());
  }

  // The host process must not end because memory ran short here; the next pass takes up what this one left.
  Duration serveOnce() noexcept {
    const std::lock_guard guard(lock_);
    try {
      const Duration sleep = engine_.serve();
      if (!statusServer_) return sleep;
      return std::min(sleep, statusServer_->serve(system_.clock.now(), [this] { return engine_.status(); }));
    } catch (const std::bad_alloc&) {
      sayFailedOnce([] { return outOfMemory().warning(); });
    } catch (const Failure& failure) {
      sayFailedOnce([&] { return failure.warning().after("the service thread failed: "); });
    } catch (const std::exception& error) {
      sayFailedOnce([&] { return internalError(format("the service thread failed: %s", error.what())); });
    }
    return EventLoop::kTick;
  }

  template <class MakeWarning>
  void sayFailedOnce(MakeWarning makeWarning) noexcept {
    try {
      if (!saidFailed_) system_.log.alert(makeWarning());
      saidFailed_ = true;
    } catch (const std::bad_alloc&) {
      return;  // it is said after the next failure
    }
  }

  System& system_;
  std::mutex& lock_;
  const LogFlush flush_{system_.log};
  PosixNetwork network_;
  ThreadWorkers workers_{network_, system_.descriptors};
  Engine engine_;
  std::optional<StatusServer> statusServer_;
  bool saidFailed_ = false;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

Transport::Transport(const Settings& settings, Agreement agreement, Log& log, Narrowing narrowing)
    : EngineOwner([this](std::mutex& lock) {
        const StandardDescriptorGuard standard(system_->descriptors);
        return std::make_unique<ThreadedService>(*system_, lock);
      }),
      system_(std::make_unique<System>(settings, agreement, log, std::move(narrowing))) {}

Transport::~Transport() { stop(); }

HostSnapshot Transport::snapshot() {
  const StandardDescriptorGuard standard(system_->descriptors);
  return system_->host->snapshot();
}

void Transport::noteOnlyRingSoFar() {
  AlgorithmsUsed unknown = AlgorithmsUsed::kUnknown;
  system_->history.algorithms.compare_exchange_strong(unknown, AlgorithmsUsed::kOnlyRing);
}

void Transport::noteTreeOrPat() { system_->history.algorithms = AlgorithmsUsed::kTreeOrPat; }

void Transport::beforeFork() { system_->descriptors.lock(); }

void Transport::afterForkInParent() { system_->descriptors.unlock(); }

void Transport::afterForkInChild() {
  system_->descriptors.closeAllInChild();
  system_->descriptors.unlock();
}

}  // namespace spark::inline engine
