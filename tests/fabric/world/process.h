// A process on a simulated host: everything that an engine takes from outside.
#pragma once

#include <deque>
#include <functional>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "spark/shortage.h"
#include "tests/fabric/model/nic.h"
#include "tests/fabric/world/sockets.h"
#include "topology/warning_line.h"
#include "transport/context/platform.h"

namespace spark::fabric {

class RecordingLog final : public Log {
 public:
  struct Line {
    Time time;
    std::string text;
  };

  RecordingLog(const Clock& clock, std::string name) : clock_(clock), name_(std::move(name)) {}

  void info(const std::string& line) override { record(infos, "info", line); }
  void alert(const Warning& warning) override { record(alerts, "ALERT", lineOf(warning)); }

  size_t alertsWith(const std::string& part) const { return count(alerts, part); }
  size_t infosWith(const std::string& part) const { return count(infos, part); }
  // Every line so far with its time, for a failure message. With SPARK_FABRIC_LOG set they also go to stderr.
  const std::string& transcript() const { return transcript_; }

  std::vector<Line> alerts, infos;

 private:
  void record(std::vector<Line>& lines, const char* level, const std::string& text);
  static size_t count(const std::vector<Line>& lines, const std::string& part);

  const Clock& clock_;
  std::string name_;
  std::string transcript_;
};

class Process final : private Host, private Workers, private CpuLatency {
 public:
  Process(Node& host, Tcp& tcp);
  Process(const Process&) = delete;
  ~Process() override { kill(); }

  Platform platform();
  // `service` makes one pass and returns how long it may sleep. Set it to null before destroying what it uses.
  void setService(std::function<Duration()> service);

  Duration jobTime{};  // added to each job of a helper thread, as on a slow or busy host

  // What a step of the forwarding thread is charged, from the calls that it made. By default it naps when idle, so that
  // virtual seconds stay cheap.
  std::function<Duration(const CallCounts& before)> chargeStep;
  size_t pollingThreads = 0;

  // A stopped process runs neither service nor workers; its NIC and its kernel still answer.
  void stop() { stopped_ = true; }
  void resume();
  // Its sockets are closed and its QPs and regions stop working. Its objects can still be destroyed.
  void kill();
  // Neither stopped nor killed, on a host that is not frozen.
  bool running() const { return !stopped_ && !killed_ && !node.frozen(); }

  using Host::snapshot;
  HostSnapshot scan(std::span<ibv_context* const> open) override;
  std::optional<HalfCounters> counters(const HalfInfo& half) override;

  size_t unfinishedJobs() const { return tasks_.size(); }
  uint64_t servicePasses() const { return servicePasses_; }
  // Time that verbs calls made outside a worker would have blocked.
  Duration blockedOutsideWorkers() { return blockedOutside_ += nic.takeBlockedTime(); }

  // Catches up on what fell due while the process could not run.
  void catchUp();

  Node& node;
  Nic nic;
  Sockets sockets;
  RecordingLog log;
  std::function<void(HostSnapshot&)> editSnapshot;  // for hosts that the model cannot describe
  bool hasVerbs = true;                             // without them, as on a real host, the snapshot has no halves
  bool outOfThreads = false;
  bool countersHidden = false;
  bool mayHoldCpuLatency = true;
  std::optional<std::chrono::microseconds> cpuLatencyHeld;
  uint64_t cpuLatencyRequests = 0;

 private:
  struct Task {
    Pool pool;
    std::weak_ptr<Job> job;
    std::function<void()> work;
    bool hasThread = false;
  };
  using TaskPosition = std::list<Task>::iterator;

  std::shared_ptr<Job> start(Pool pool, std::function<void()> work) override;
  std::shared_ptr<Job> repeat(std::function<bool()> step) override;
  void stepAfter(Duration gap, const std::shared_ptr<Job>& job, std::function<bool()> step);
  std::unique_ptr<Hold> hold(std::chrono::microseconds limit) override;
  void assignThreads(Pool pool);
  void run(TaskPosition task);
  void finish(TaskPosition task, const std::shared_ptr<Job>& job);
  void whenRunning(Duration delay, std::function<void()> action);
  void wake();
  void serveAt(Time time);
  void serve();

  Fabric& fabric_;
  Random random_;
  const Failure outOfMemory_ = outOfMemory();  // made while there is memory
  std::function<Duration()> service_;
  Time serviceDue_ = Time::max();
  uint64_t servicePasses_ = 0;
  bool stopped_ = false;
  bool killed_ = false;
  Duration blockedOutside_{};
  std::vector<std::function<void()>> overdue_;
  std::list<Task> tasks_;
};

}  // namespace spark::fabric
