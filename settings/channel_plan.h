// The cap on NCCL's channels, each of which pins 18 MiB that the model could have had.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "settings/environment.h"
#include "spark/warning.h"

namespace spark::nccl {

inline constexpr const char* kCapVariable = "NCCL_MAX_NCHANNELS";
// A ring has a sending and a receiving end on each channel, and each pins a buffer for all three protocols.
inline constexpr int kPinnedKibPerChannel = 2 * (512 + 4800 + 4096);

// A minimum that defeats the cap.
struct Overruling {
  std::string variable;
  std::string evidence;
  std::string cost;

  Warning warning() const { return {Cause::kChannelsRaised, evidence + "; " + cost, "unset " + variable}; }
};

struct ChannelPlan {
  std::string capValue;       // what NCCL_MAX_NCHANNELS must hold; empty for unset
  uint16_t effectiveCap = 0;  // after the user's maximum and minimum; 0 for none
  std::optional<Overruling> overruled;
};

// `wantedCap` is 0 to leave NCCL alone.
ChannelPlan planChannels(const Environment& environment, int wantedCap);
// 1 if the user has set no minimum.
int usersLeastChannels(const Environment& environment);

}  // namespace spark::nccl
