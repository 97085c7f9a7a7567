// The one scale on which a job and `doctor` judge a half's loss and congestion counters.
#pragma once

#include <optional>
#include <string>

#include "topology/findings.h"

namespace spark::inline topology {

inline constexpr uint64_t kFewestPacketsToJudge = 1000;

inline constexpr const char* kCostOfLoss =
    "after each loss the NIC sends all data in flight again, which can take most of the bandwidth";
inline constexpr const char* kLossOnSwitch =
    "try another of its ports even if its counters show no errors, and with a breakout cable force the speed and turn "
    "auto-negotiation off";
// Only a switch sends these notices.
inline constexpr const char* kCongestionRemedy =
    "look for a slower port or other traffic on the switch, and check its ECN thresholds";

// What was counted between two readings. Counters that were reset meanwhile give nothing.
HalfCounters countedBetween(const HalfCounters& before, const HalfCounters& after);
HalfCounters& operator+=(HalfCounters& total, const HalfCounters& part);

// By the share of packets alone, however few the events.
bool losesPackets(const HalfCounters& counted);

// Loss or congestion that costs real speed, and is too much to be a brief accident.
std::optional<Finding> judgeCounters(const std::string& half, const HalfCounters& counted);

}  // namespace spark::inline topology
