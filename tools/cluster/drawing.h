// A survey as text.
#pragma once

#include "tools/cluster/survey.h"

namespace spark::cluster {

// The cabling, the rank order where it matters, and the speeds.
void printSurvey(const Console& console, const Survey& survey);

}  // namespace spark::cluster
