// A node's part of /sys, as the kernel shapes it, under a folder of our own. Failures to write are ignored.
#pragma once

#include <string>

#include "tests/fabric/model/node.h"

namespace spark::fabric {

// The stand-in for /sys/class/infiniband.
std::string deviceClassFolder(const std::string& root);

void writeSysfs(const std::string& root, const Node& node);
void writeCounters(const std::string& root, const Node& node);

}  // namespace spark::fabric
