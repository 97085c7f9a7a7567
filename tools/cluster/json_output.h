// What `doctor HOST...` and `bench` print under --json. docs/dev/formats.md lists the fields.
#pragma once

#include "tools/cluster/sweep.h"

namespace spark::cluster {

Json surveyJson(const Survey& survey, const Diagnosis& diagnosis);
void printJson(const Console& console, const Sweep& sweep);

}  // namespace spark::cluster
