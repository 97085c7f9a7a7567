// A world with ranks and flows in it, and the checks that every test of the engine ends with.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "tests/fabric/engine/harness/flow.h"
#include "tests/layouts/layouts.h"

namespace spark::fabric {

class Cluster {
 public:
  explicit Cluster(uint64_t seed = 1);
  // Builds the layout, with one rank on each node. `environment` is added to each node's own.
  explicit Cluster(const layouts::Layout& layout, const std::vector<std::string>& environment = {}, uint64_t seed = 1);

  Node& node(size_t index) { return world.nodes.at(index); }
  Rank& rank(size_t index) { return ranks.at(index); }
  Rank& addRank(Node& host, const std::vector<std::string>& environment = {}, Agreement agreement = {});
  Flow& addFlow(size_t from, size_t to, const Load& load = {});
  Half& half(HalfKey key);

  // True if every flow finished or failed in time.
  bool run(Duration limit = 30s);
  // True if every flow connected in time.
  bool connect(Duration limit = 10s);
  // Ends the flows in good order, then the engines. Returns what went wrong at any time; empty if nothing did.
  std::string finish();
  // The same without waiting, and without counting the flows' errors.
  std::string abort();

  size_t alerts() const;
  size_t alertsWith(const std::string& part) const;
  std::string transcript() const;

  World world;
  std::deque<Rank> ranks;
  std::deque<Flow> flows;
};

}  // namespace spark::fabric
