#include "tools/cluster/cluster_doctor.h"

#include "spark/failure.h"

namespace spark {

std::vector<Option> ClusterOptions::options() {
  return {{.name = "HOST", .help = "Other hosts to check, as ssh takes them", .target = &hosts}};
}

Exit doctorCluster(Console& /*console*/, const ClusterOptions& /*options*/) {
  throw Failure(Failure::Kind::kUsage, "this build cannot check other hosts");
}

Diagnosis compareHosts(const std::vector<Examination>& /*hosts*/) { return {}; }

}  // namespace spark
