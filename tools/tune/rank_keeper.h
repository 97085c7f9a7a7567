// An agent's rank: starts it on the host or in a container, passes requests on, and watches its pulse and memory.
#pragma once

#include <memory>
#include <optional>

#include "tools/cluster/child.h"
#include "tools/cluster/protocol.h"

namespace spark::tune {

// The plugin's last warning in the end of what a rank wrote to stderr. Empty if there is none.
std::string lastWarningIn(const std::string& said);

class RankKeeper {
 public:
  cluster::RankReport start(const cluster::StartRank& plan);
  cluster::RankReport pass(const cluster::Message& request);
  // Waits a moment at most.
  cluster::RankReport await();
  cluster::RankReport stop();

 private:
  std::vector<std::string> dockerCommand() const;
  std::optional<cluster::RankReport> takeReport();
  cluster::RankReport explainEnd();

  cluster::StartRank plan_;
  std::string container_;  // its name, if it runs in one
  std::unique_ptr<cluster::Child> child_;
  std::optional<Time> heardAt_;  // empty until it has greeted
  uint64_t availableAtStart_ = 0;
};

}  // namespace spark::tune
