#include "tools/cluster/sweep.h"

#include <charconv>

#include "topology/wording.h"

namespace spark::cluster {
namespace {

constexpr uint64_t kFewestForPercentile = 100;
// Below this a speed is one of messages rather than of bytes, and predicts little.
constexpr uint64_t kAlwaysSwept = 64 * 1024;

class Sweeper {
 public:
  Sweeper(AgentPool& agents, const SweepPlan& plan)
      : agents_(agents), plan_(plan), here_(agents.members()[0].local ? 0 : 1) {}

  Sweep run(Progress& progress) {
    connect();
    const std::vector<uint64_t> sizes = sizesToSweep(plan_);
    for (size_t index = 0; index < sizes.size() && sweep_.failure.empty(); index++) {
      if (isTooSlowFor(sizes[index])) {
        sweep_.tooSlowFrom = sizes[index];
        break;
      }
      progress.show(format("Measuring %s, size %zu of %zu", sizeText(sizes[index]).c_str(), index + 1, sizes.size()));
      const SweptSize size = measure(sizes[index]);
      if (sweep_.failure.empty()) sweep_.sizes.push_back(size);
    }
    return std::move(sweep_);
  }

 private:
  void connect() {
    std::vector<SurveyedHost> hosts = examineHosts(agents_);
    sweep_.from = std::move(hosts[here_]);
    sweep_.to = std::move(hosts[1 - here_]);
    const JoinedSession joined = joinSessions(agents_, {{here_, 1 - here_, {SessionPlan{}}, {SessionPlan{}}}})[0][0];
    if (!joined.failure.empty()) throw Failure(Failure::Kind::kSystem, joined.failure);
    sweep_.paths = joined.paths;
    sweep_.ceilingMbps = ceilingMbps(sweep_.from, sweep_.to, sweep_.paths);
  }

  // A run lasts for at least a window of messages.
  bool isTooSlowFor(uint64_t bytes) const {
    double best = 0;
    for (const SweptSize& size : sweep_.sizes) best = std::max(best, size.mbps);
    const double microseconds = std::chrono::duration<double, std::micro>(plan_.eachRun).count();
    return bytes > kAlwaysSwept && best > 0 && 8.0 * static_cast<double>(bytes) > best * microseconds;
  }

  // No core can check every byte at the speed of the wire. So that is done first and is not timed, and the timed runs
  // check the two words of each message that show both its stripes to have arrived.
  SweptSize measure(uint64_t bytes) {
    exchange({.bytes = bytes, .check = Run::Check::kEveryByte});
    const Run timed{.bytes = bytes, .check = Run::Check::kEnds, .duration = plan_.eachRun};
    const std::vector<Outcome> stream = exchange(timed);
    Run pingPong = timed;
    pingPong.kind = Run::Kind::kPingPong;
    const Outcome trips = exchange(pingPong)[0];

    SweptSize size{.bytes = bytes, .mbps = stream[1].mbps, .roundTrips = trips.roundTrips, .median = trips.median};
    if (trips.roundTrips >= kFewestForPercentile) size.percentile99 = trips.percentile99;
    for (const Candidate& path : sweep_.paths) size.shares.push_back(shareOf(path, stream[0].sent));
    return size;
  }

  double shareOf(const Candidate& path, const std::vector<HalfBytes>& sent) const {
    double own = 0;
    double total = 0;
    for (const auto& [half, bytes] : sent) {
      total += static_cast<double>(bytes);
      if (half == path.local.half) own += static_cast<double>(bytes);
    }
    return total > 0 ? own / total : 0;
  }

  // This host's outcome, then the other's.
  std::vector<Outcome> exchange(Run run) {
    if (!sweep_.failure.empty()) return std::vector<Outcome>(2);
    run.seed = ++runs_;
    Run theirs = run;
    run.sends = theirs.receives = true;
    // A window of the largest messages takes as long as it takes, provided that it does not stall.
    const Duration work = timeForRun(plan_.eachRun) + 16 * plan_.eachRun;
    const std::vector<Outcome> outcomes = agents_.ask<Outcome>({{here_, run}, {1 - here_, theirs}}, work);
    for (const Outcome& outcome : outcomes) {
      (run.check == Run::Check::kEveryByte ? sweep_.checkedInFull : sweep_.checkedAtEnds) += outcome.checked;
      sweep_.wrong += outcome.wrong;
      for (const std::string& alert : outcome.alerts)
        if (std::find(sweep_.alerts.begin(), sweep_.alerts.end(), alert) == sweep_.alerts.end())
          sweep_.alerts.push_back(alert);
      if (sweep_.failure.empty()) sweep_.failure = outcome.failure;
    }
    return outcomes;
  }

  AgentPool& agents_;
  const SweepPlan& plan_;
  const size_t here_;
  Sweep sweep_;
  uint64_t runs_ = 0;
};

}  // namespace

std::vector<uint64_t> sizesToSweep(const SweepPlan& plan) {
  std::vector<uint64_t> sizes;
  for (uint64_t bytes = plan.smallest; bytes < plan.largest; bytes *= 4) sizes.push_back(bytes);
  sizes.push_back(plan.largest);
  return sizes;
}

uint64_t parseSize(const char* option, const std::string& text) {
  uint64_t count = 0;
  const std::string_view unit(std::from_chars(text.data(), text.data() + text.size(), count).ptr);
  const bool kibi = unit == "K" || unit == "k" || unit == "KiB";
  const bool mebi = unit == "M" || unit == "m" || unit == "MiB";
  const uint64_t bytes = std::min(count, kLargestMessage + 1) << (kibi ? 10 : mebi ? 20 : 0);
  if (!(unit.empty() || kibi || mebi) || bytes == 0 || bytes % sizeof(uint64_t) != 0 || bytes > kLargestMessage)
    throw Failure(Failure::Kind::kUsage,
                  format("%s is \"%s\", but must be a multiple of 8 bytes up to %s, such as 64, 4K or 16M", option,
                         bounded(text, 40).c_str(), sizeText(kLargestMessage).c_str()));
  return bytes;
}

std::string sizeText(uint64_t bytes) {
  if (bytes % (1 << 20) == 0) return std::to_string(bytes >> 20) + " MiB";
  return bytes % (1 << 10) == 0 ? std::to_string(bytes >> 10) + " KiB" : std::to_string(bytes) + " B";
}

Sweep runSweep(AgentPool& agents, const SweepPlan& plan, Progress& progress) {
  return Sweeper(agents, plan).run(progress);
}

}  // namespace spark::cluster
