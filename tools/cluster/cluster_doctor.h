// `doctor` for more than one host.
#pragma once

#include <string>
#include <vector>

#include "tools/cluster/access.h"

namespace spark::inline tools {

struct ClusterOptions {
  std::vector<std::string> hosts;  // as ssh takes them
  cluster::Access access;
  double seconds = 0.25;  // of each run
  bool noTraffic = false;
  uint64_t tensorParallel = 0;  // 0 where it is not given, as for the next
  uint64_t pipelineParallel = 0;

  // The options of `doctor` that concern only a cluster, the hosts among them.
  std::vector<Option> options();
};

// Examines this host and the others, probes and measures every pair, and prints the result.
Exit doctorCluster(Console& console, const ClusterOptions& options);

// What shows only when hosts are compared, without probing them.
Diagnosis compareHosts(const std::vector<Examination>& hosts);

}  // namespace spark::inline tools
