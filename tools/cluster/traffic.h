// Messages through the plugin's data path, in step with the same calls on another host.
#pragma once

#include <array>
#include <span>

#include "tools/cluster/protocol.h"

namespace spark::cluster {

// Connections alternate between the halves for their small messages, as NCCL's channels do, so it takes two.
inline constexpr size_t kConnections = 2;

// The connections of one direction, and the memory that is registered on them.
struct Way {
  std::array<Connection*, kConnections> connections{};
  std::array<Registration*, kConnections> registrations{};
  std::span<uint64_t> memory;
};

// How many words of memory the run needs for sending, or for receiving.
size_t wordsNeeded(const Run& run, bool sending);

// Fills in what it measures and checks. Throws Failure, also when nothing moves for kStallTime.
void runTraffic(const Run& run, const Way& out, const Way& in, bool deviceNeedsCore, Outcome& outcome);

}  // namespace spark::cluster
