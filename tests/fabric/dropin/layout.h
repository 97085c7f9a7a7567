// The cluster that the environment describes. Every rank builds the same one.
#pragma once

#include <optional>
#include <string>

#include "tests/fabric/model/fabric.h"

namespace spark::fabric {

struct Layout {
  // Both throw Failure.
  static Layout fromEnvironment();
  // Returns this process's node.
  Node& build(Fabric& fabric) const;

  bool operator==(const Layout&) const = default;

  std::string folder;
  std::string name;
  uint64_t nodes = 0;
  uint64_t node = 0;
  std::optional<uint64_t> memlockBytes;
  bool refusesRelaxedOrdering = false;
};

}  // namespace spark::fabric
