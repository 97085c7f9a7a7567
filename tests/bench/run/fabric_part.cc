// Bandwidth and latency on the fabric's virtual clock, where NCCL cannot run and our own engine stands for it.
#include "spark/text.h"
#include "tests/bench/run/parts.h"
#include "tests/bench/run/plot.h"
#include "tests/bench/virtual_pair.h"

namespace spark::bench {
namespace {

constexpr size_t kSeeds = 3;
constexpr size_t kBulkBytes = 64 * kMiB;
constexpr double kGigabyte = 1e9;

struct Three {
  Sample derived, never, always;
};

Sample overSeeds(Striping striping, size_t connections, const std::function<double(VirtualPair&)>& measure) {
  Sample sample;
  for (uint64_t seed = 1; seed <= kSeeds; seed++) {
    VirtualPair pair(striping, connections, seed);
    sample.values.push_back(measure(pair));
  }
  return sample;
}

Three seconds(const Traffic& traffic, bool chargesVerbs = true) {
  const auto with = [&](Striping striping) {
    return overSeeds(striping, traffic.connections, [&](VirtualPair& pair) {
      pair.chargesVerbs = chargesVerbs;
      return pair.run(traffic);
    });
  };
  return {with(Striping::kDerived), with(Striping::kNever), with(Striping::kAlways)};
}

Traffic bulk(size_t connections, bool bothWays = false) {
  return {connections, kBulkMessage, kBulkBytes / kBulkMessage / connections, Pace::kStream, bothWays};
}

void measureBulk(Report& report) {
  for (const size_t connections : {size_t{1}, kChannels}) {
    for (const bool bothWays : {false, true}) {
      const Three time = seconds(bulk(connections, bothWays));
      const Sample& best = time.never.median() < time.always.median() ? time.never : time.always;
      report.row(format("bulk on %zu, %s / the better stand-in", connections, bothWays ? "both ways" : "one way"),
                 best / time.derived, atLeast(0.99));
    }
  }
}

// Each figure covers the run in which the change happens, so the time taken to follow it counts.
void measureSlowHalf(Report& report) {
  const Sample oneHalf = overSeeds(Striping::kNever, 1, [](VirtualPair& pair) { return pair.throughput(bulk(1)); });
  for (const size_t connections : {size_t{1}, kChannels}) {
    Traffic traffic = bulk(connections);
    traffic.messages *= 4;
    Sample begins, lasts, ends;
    const Sample healthy = overSeeds(Striping::kDerived, connections, [&](VirtualPair& pair) {
      const double before = pair.throughput(bulk(connections));
      pair.setHalfSpeed(0.25);
      begins.values.push_back(pair.throughput(traffic));
      lasts.values.push_back(pair.throughput(traffic));
      pair.setHalfSpeed(1);
      ends.values.push_back(pair.throughput(traffic));
      return before;
    });
    const std::string work = format("bulk on %zu, a half at a quarter speed", connections);
    report.row(work + ": first 256 MiB / the halves' sum", begins / (oneHalf * 1.25), atLeast(0.9));
    report.row(work + ": next 256 MiB / the halves' sum", lasts / (oneHalf * 1.25), atLeast(0.9));
    report.row(work + ": 256 MiB once mended / healthy", ends / healthy, atLeast(0.9));
  }
}

// Also the case for the threshold: what striping at each size gains alone, and what it costs in lockstep.
void measureSizes(Report& report) {
  for (size_t bytes = 4 * kKiB; bytes <= kLargestMessage; bytes *= 2) {
    const std::string size = sizeText(bytes);
    const uint64_t rounds = std::min<uint64_t>(100, 8 * kLargestMessage / bytes);
    const Three lockstep = seconds({kChannels, bytes, rounds, Pace::kLead, true});
    const Three alone = seconds({.bytes = bytes, .messages = rounds, .pingPong = true});
    report.row("time of 8 in lockstep, " + size + " / default", lockstep.derived / lockstep.never, atMost(1));
    report.note("  striped / not, 8 in lockstep", lockstep.always / lockstep.never);
    report.note("  striped / not, one message", alone.always / alone.never);
  }
}

void measureOneMessage(Report& report) {
  const Traffic traffic{.bytes = 256 * kKiB, .messages = 32, .pingPong = true};
  const Three charged = seconds(traffic), uncharged = seconds(traffic, false);
  report.row("time of one 256 KiB message / default", charged.derived / charged.never, atMost(0.65));
  report.note("  if doorbells and completions took no time", uncharged.derived / uncharged.never);
}

void plotSizes(const Paths& paths) {
  Plot plot{"One connection, on the simulated fabric's clock: not hardware",
            "GB/s",
            {},
            {{"spark-net"}, {"never striped (as default)"}, {"always striped (as fused)"}}};
  for (size_t bytes = kKiB; bytes <= kLargestMessage; bytes *= 2) {
    plot.sizes.push_back(bytes);
    for (const Striping striping : {Striping::kDerived, Striping::kNever, Striping::kAlways}) {
      const Traffic traffic{.bytes = bytes, .messages = std::min<uint64_t>(1000, kBulkBytes / bytes)};
      plot.curves[static_cast<size_t>(striping)].values.push_back(VirtualPair(striping, 1).throughput(traffic) /
                                                                  kGigabyte);
    }
  }
  plot.write(paths.plots + "/throughput-fabric.svg");
}

}  // namespace

void measureOnFabric(Report& report, const Paths& paths) {
  report.beginRig("fabric", "a model on a virtual clock. Our engine, never or always striping, stands for NCCL's ways");
  measureSizes(report);
  measureOneMessage(report);
  measureSlowHalf(report);
  measureBulk(report);
  plotSizes(paths);
}

}  // namespace spark::bench
