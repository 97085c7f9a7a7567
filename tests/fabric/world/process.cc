#include "tests/fabric/world/process.h"

#include <cstdio>
#include <cstdlib>

#include "spark/shortage.h"
#include "spark/text.h"

namespace spark::fabric {
namespace {

constexpr Duration kShortestSleep = 1us;
constexpr Duration kWakeLatency = 30us;
constexpr Duration kWorkerLatency = 200us;
constexpr Duration kLongestNap = 2ms;

}  // namespace

void RecordingLog::record(std::vector<Line>& lines, const char* level, const std::string& text) {
  lines.push_back({clock_.now(), text});
  const double seconds = std::chrono::duration<double>(clock_.now() - EventQueue::kStart).count();
  const std::string line = format("%11.6f %s %s %s\n", seconds, name_.c_str(), level, text.c_str());
  transcript_ += line;
  if (std::getenv("SPARK_FABRIC_LOG")) std::fputs(line.c_str(), stderr);
}

size_t RecordingLog::count(const std::vector<Line>& lines, const std::string& part) {
  return std::count_if(lines.begin(), lines.end(),
                       [&](const Line& line) { return line.text.find(part) != std::string::npos; });
}

Process::Process(Node& host, Tcp& tcp)
    : node(host),
      nic(host),
      sockets(tcp, host, [this] { wake(); }),
      log(host.fabric, host.name),
      fabric_(host.fabric),
      random_(host.fabric.random.next()) {
  nic.onEvent = [this](Context&) { wake(); };
  nic.onCqEvent = [this](CompletionChannel&) { wake(); };
}

Platform Process::platform() {
  return {hasVerbs ? &nic : nullptr, *this, sockets, *this, *this, fabric_, log, [this] { return random_.next(); }};
}

std::unique_ptr<CpuLatency::Hold> Process::hold(std::chrono::microseconds limit) {
  struct Held final : Hold {
    explicit Held(Process& by) : process(by) {}
    ~Held() override { process.cpuLatencyHeld.reset(); }
    Process& process;
  };
  ++cpuLatencyRequests;
  if (!mayHoldCpuLatency) throw Failure(Failure::Kind::kSystem, "no access to the device", EACCES);
  cpuLatencyHeld = limit;
  return std::make_unique<Held>(*this);
}

HostSnapshot Process::scan(std::span<ibv_context* const> /*open*/) {
  if (sockets.outOfDescriptors) throw systemFailure("cannot list the network interfaces", EMFILE);
  const bool hasNic = node.devicesPresent() && !node.halves.empty();
  HostSnapshot result{.name = node.name,
                      .bootId = format("00000000-0000-4000-8000-%012x", node.index + 1),
                      .hasDeviceFiles = hasNic,
                      .hasNicOnPciBus = hasNic,
                      .memlockBytes = nic.memlockBytes,
                      .hasIpcLock = nic.hasIpcLock};
  for (const Half& half : node.halves) {
    if (!hasNic) break;
    if (hasVerbs) result.halves.push_back(half.describe());
    result.sysfsDevices.push_back(half.name());
  }
  for (const Netdev& netdev : node.netdevs)
    if (netdev.exists()) result.interfaces.push_back(netdev.describe());
  if (editSnapshot) editSnapshot(result);
  return result;
}

std::optional<HalfCounters> Process::counters(const HalfInfo& half) {
  if (sockets.outOfDescriptors) throw systemFailure("cannot read a counter", EMFILE);
  const Half* found = node.devicesPresent() ? node.findHalf(half.name) : nullptr;
  if (!found || countersHidden) return std::nullopt;
  const Traffic& traffic = found->traffic;
  return HalfCounters{traffic.packetsSent + traffic.packetsReceived, traffic.lossEvents, traffic.congestionEvents};
}

void Process::resume() {
  stopped_ = false;
  catchUp();
}

void Process::kill() {
  killed_ = true;
  nic.kill();
  sockets.kill();
  overdue_.clear();
  tasks_.clear();
}

void Process::whenRunning(Duration delay, std::function<void()> action) {
  fabric_.after(delay, [this, held = std::move(action)] {
    if (running()) return held();
    if (!killed_) overdue_.push_back(held);
  });
}

void Process::catchUp() {
  if (!running()) return;
  for (std::function<void()>& action : std::exchange(overdue_, {}))
    whenRunning(random_.upTo(kWakeLatency), std::move(action));
}

void Process::setService(std::function<Duration()> service) {
  service_ = std::move(service);
  wake();
}

void Process::wake() { serveAt(fabric_.now() + kShortestSleep + random_.upTo(kWakeLatency)); }

void Process::serveAt(Time time) {
  if (time >= serviceDue_) return;
  serviceDue_ = time;
  whenRunning(time - fabric_.now(), [this, time] {
    if (serviceDue_ == time) serve();
  });
}

void Process::serve() {
  serviceDue_ = Time::max();
  if (!service_) return;
  ++servicePasses_;
  const Duration sleep = std::max(service_(), kShortestSleep);
  if (sleep < Time::max() - fabric_.now()) serveAt(fabric_.now() + sleep);
}

std::shared_ptr<Job> Process::start(Pool pool, std::function<void()> work) {
  auto job = std::make_shared<Job>();
  if (killed_) return job;
  if (outOfThreads) {
    job->failure =
        Failure(Failure::Kind::kShortage, "cannot start a thread. Fix: raise the limit on processes (ulimit -u)");
    job->finished = true;
    wake();
    return job;
  }
  tasks_.push_back({pool, job, std::move(work)});
  assignThreads(pool);
  return job;
}

std::shared_ptr<Job> Process::repeat(std::function<bool()> step) {
  if (outOfThreads || killed_) return start(Pool::kRelay, [] {});
  auto job = std::make_shared<Job>();
  ++pollingThreads;
  stepAfter(random_.upTo(kWakeLatency), job, std::move(step));
  return job;
}

void Process::stepAfter(Duration gap, const std::shared_ptr<Job>& job, std::function<bool()> step) {
  whenRunning(gap, [this, gap, job, held = std::move(step)] {
    const CallCounts before = nic.counts;
    if (!held()) {
      --pollingThreads;
      job->finished.store(true, std::memory_order_release);
      return wake();
    }
    const bool busy = nic.counts.completions + nic.counts.sendPosts != before.completions + before.sendPosts;
    const Duration nap = busy ? 0ns : std::min(gap * 3 / 2, kLongestNap);
    stepAfter(chargeStep ? chargeStep(before) : nap + random_.upTo(kShortestSleep), job, held);
  });
}

// Threads are handed out in order, so the tasks that have one come first in their pool.
void Process::assignThreads(Pool pool) {
  int threads = pool == Pool::kProbe ? kProbeThreads : kUrgentThreads;
  for (auto task = tasks_.begin(); task != tasks_.end() && threads > 0; ++task) {
    if (task->pool != pool) continue;
    --threads;
    if (!std::exchange(task->hasThread, true)) whenRunning(random_.upTo(kWorkerLatency), [this, task] { run(task); });
  }
}

void Process::run(TaskPosition task) {
  const std::shared_ptr<Job> job = task->job.lock();
  if (!job) return finish(task, nullptr);
  blockedOutsideWorkers();
  try {
    task->work();
  } catch (const Failure& failure) {
    job->failure = failure;
  } catch (const std::bad_alloc&) {
    job->failure = outOfMemory_;
  } catch (const std::exception& error) {
    job->failure = Failure(Failure::Kind::kSystem, error.what());
  }
  whenRunning(jobTime + nic.takeBlockedTime(), [this, task, job] { finish(task, job); });
}

void Process::finish(TaskPosition task, const std::shared_ptr<Job>& job) {
  const Pool pool = task->pool;
  task->work = nullptr;
  tasks_.erase(task);
  if (job) job->finished.store(true, std::memory_order_release);
  wake();
  assignThreads(pool);
}

}  // namespace spark::fabric
