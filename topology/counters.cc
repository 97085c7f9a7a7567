#include "topology/counters.h"

namespace spark::inline topology {
namespace {

// RoCE should lose nothing, and a NIC waits or slows down after each loss, so even this little costs speed.
constexpr uint64_t kPacketsPerLoss = 100000;
// A busy switch marks some packets by design.
constexpr uint64_t kPacketsPerCongestion = 10;
// A dead candidate or a brief flap leaves a few dozen.
constexpr uint64_t kFewestEvents = 100;

}  // namespace

HalfCounters countedBetween(const HalfCounters& before, const HalfCounters& after) {
  if (after.packets < before.packets || after.lossEvents < before.lossEvents ||
      after.congestionEvents < before.congestionEvents)
    return {};
  return {after.packets - before.packets, after.lossEvents - before.lossEvents,
          after.congestionEvents - before.congestionEvents};
}

HalfCounters& operator+=(HalfCounters& total, const HalfCounters& part) {
  total.packets += part.packets;
  total.lossEvents += part.lossEvents;
  total.congestionEvents += part.congestionEvents;
  return total;
}

bool losesPackets(const HalfCounters& counted) {
  return counted.lossEvents > 0 && counted.lossEvents * kPacketsPerLoss >= counted.packets;
}

std::optional<Finding> judgeCounters(const std::string& half, const HalfCounters& counted) {
  if (counted.packets < kFewestPacketsToJudge) return std::nullopt;
  const auto tally = [&](uint64_t events, const char* what) {
    return std::to_string(events) + " " + what + " in " + std::to_string(counted.packets) + " packets";
  };

  if (counted.lossEvents >= kFewestEvents && losesPackets(counted))
    return Finding{.cause = Cause::kPacketLoss,
                   .evidence = half + " is losing packets: " + tally(counted.lossEvents, "loss events"),
                   .cost = kCostOfLoss,
                   .remedy = "try another cable",
                   .remedyOnSwitch = kLossOnSwitch};
  if (counted.congestionEvents >= std::max(kFewestEvents, counted.packets / kPacketsPerCongestion))
    return Finding{.cause = Cause::kCongestion,
                   .evidence = half + " is congested: " + tally(counted.congestionEvents, "congestion notices"),
                   .cost = "the NIC slows down for each notice",
                   .remedy = kCongestionRemedy};
  return std::nullopt;
}

}  // namespace spark::inline topology
