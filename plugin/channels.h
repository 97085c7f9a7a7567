// The cap on NCCL's channels, each of which pins 18 MiB that the model could have had.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "settings/environment.h"

namespace spark {

inline constexpr const char* kCapVariable = "NCCL_MAX_NCHANNELS";

struct ChannelPlan {
  std::string capValue;               // what NCCL_MAX_NCHANNELS must hold; empty for unset
  uint16_t effectiveCap = 0;          // after the user's maximum and minimum; 0 for none
  std::optional<std::string> advice;  // when a minimum defeats the cap
};

// `wantedCap` is 0 to leave NCCL alone.
ChannelPlan planChannels(const Environment& environment, int wantedCap);

// Like setenv, or unsetenv if `value` is empty, but safe while other threads are in getenv.
void publishVariable(const std::string& name, const std::string& value);

}  // namespace spark
