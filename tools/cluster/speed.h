// Judges measured speeds, and says what is still to be measured before they can be judged.
#pragma once

#include "tools/cluster/survey.h"

namespace spark::cluster {

// A fault is named only if this many runs all show it.
inline constexpr size_t kRunsToConfirm = 3;

Measurement planMeasurement(const Link& link);

struct NextRun {
  size_t trial = 0;
  Flow flow = kForward;
};
std::optional<NextRun> nextRun(const Survey& survey, const Measurement& measurement);

// Whether traffic was lost on this path of this link.
bool isLossy(const Survey& survey, const Link& link, const Candidate& path);

Diagnosis judgeSpeeds(const Survey& survey);

}  // namespace spark::cluster
