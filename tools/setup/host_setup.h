// Carries out the orders of `setup` on one host.
#pragma once

#include "tools/setup/network_trial.h"

namespace spark::setup {

// Longer than any order takes.
inline constexpr Duration kOrderTime = 3min;

struct Build {
  std::string command;  // its bytes, as is the next
  std::string library;

  // The one that is running. Throws Failure.
  static Build own();
};

// `root` is the folder that holds etc, run and usr. Only kInspect works without being root. Throws Failure.
cluster::SetupReport obeyOrder(const cluster::SetupOrder& order, const Build& build, const std::string& root,
                               const Actions& actions);

// What an agent does with an order: it becomes root where that is needed.
cluster::SetupReport serveOrder(cluster::SetupOrder order);

}  // namespace spark::setup
