#include "transport/counter_watch.h"

#include <utility>

#include "topology/counters.h"

namespace spark::inline engine {
namespace {

constexpr Duration kReadingGap = 2s;
// Loss adds up for this long. Then the count starts again, so that a long clean past cannot hide new loss.
constexpr Duration kLongestTally = 5min;

}  // namespace

void CounterWatch::serve() {
  if (job_ && job_->finished) {
    if (job_->failure) {
      context_.noteIfShortage(*job_->failure);
      readings_->clear();
    }
    std::vector<Finding> findings;
    for (const Reading& reading : *readings_)
      if (std::optional<Finding> finding = add(reading)) findings.push_back(std::move(*finding));
    context_.troubledHalves.clear();
    job_.reset();
    report(std::move(findings));
  }
  if (!job_ && context_.loop.now() >= nextReading_) startReading();
}

void CounterWatch::startReading() {
  nextReading_ = context_.loop.now() + kReadingGap;
  readings_ = std::make_shared<std::vector<Reading>>();
  for (const HalfInfo& half : context_.local.snapshot().halves) {
    if (context_.busyHalves.contains(half.key())) {
      readings_->push_back({half});
    } else {
      tallies_[half.key()].lastRead.reset();  // what it counts meanwhile is not this job's
    }
  }
  context_.busyHalves.clear();
  if (readings_->empty()) return;
  job_ = context_.platform.workers.start(Workers::Pool::kProbe, [readings = readings_, &host = context_.platform.host] {
    for (Reading& reading : *readings) reading.counters = host.counters(reading.half);
  });
}

std::optional<Finding> CounterWatch::add(const Reading& reading) {
  const Time now = context_.loop.now();
  Tally& tally = tallies_[reading.half.key()];
  const std::optional<HalfCounters> before = std::exchange(tally.lastRead, reading.counters);
  unwatched_.erase(reading.half.key());
  if (!reading.counters) unwatched_.insert(reading.half.key());
  // It may have been renamed.
  if (before && !reading.counters) context_.local.scanSoon();
  // Packets that went with a lost path or to a dead candidate are not the wire's fault.
  if (!before || !reading.counters || context_.troubledHalves.contains(reading.half.key())) return std::nullopt;

  if (now - tally.since >= kLongestTally) tally = {.lastRead = reading.counters, .since = now};
  const HalfCounters lately = countedBetween(*before, *reading.counters);
  if (losesPackets(lately)) context_.lossSeenAt = now;
  tally.counted += lately;
  return judgeCounters(reading.half.name, tally.counted);
}

// The halves of a port share their cable, so one line has them all.
void CounterWatch::report(std::vector<Finding> findings) {
  for (Finding& finding : findings) {
    Time& quietUntil = quietUntil_[finding.cause];
    if (context_.loop.now() < quietUntil) continue;
    quietUntil = context_.loop.now() + kReminderGap;
    for (const Finding& other : findings)
      if (&other != &finding && other.cause == finding.cause) finding.evidence += ", and " + other.evidence;
    context_.say(finding.warning(), finding.serious());
  }
}

}  // namespace spark::inline engine
