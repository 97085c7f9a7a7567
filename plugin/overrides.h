// The variables that the plugin sets for NCCL, and what becomes of them if NCCL has already read its environment.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "settings/channel_plan.h"
#include "settings/thread_plan.h"
#include "spark/warning.h"

namespace spark::inline plugin {

using Assignments = std::vector<std::pair<std::string, std::string>>;

struct Overrides {
  Assignments assignments;  // only those that change something; "" unsets
  // What will be in force, and ranks must agree on.
  uint16_t channelCap = 0;
  int64_t threads = 0;
  std::optional<Warning> warning;  // empty unless some come too late
};

// NCCL reads each variable once, so they are `tooLate` once it has made a communicator on another network.
Overrides planOverrides(const Environment& environment, const nccl::ChannelPlan& channels,
                        const nccl::ThreadPlan& threads, bool tooLate);

// None that the user has set. If they come too late, the job only uses more memory, or fails with NCCL's own message.
Assignments collNetOverrides(const Environment& environment, bool collNet);

}  // namespace spark::inline plugin
