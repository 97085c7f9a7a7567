// The whole search, and its stages. docs/dev/tune.md gives the method.
#pragma once

#include "tools/tune/runner.h"

namespace spark::tune {

inline constexpr uint64_t kLargestForLl = 1 << 20;

// Throws Failure if the plugin's defaults do not work.
Tuning search(Testbed& testbed, const SearchPlan& plan, const ShowStep& show);

// Each adds what wins to `runner.tuning.tuned`, and stops while `reserve` is still left.

// The settings that need a new process.
void searchSettings(Runner& runner, Duration reserve);
// The algorithm, protocol and channels of each size.
void searchSizes(Runner& runner, Duration reserve);

}  // namespace spark::tune
