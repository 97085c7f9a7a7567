// Everything that `doctor` reads from one host. `snapshot` saves it, and the diagnosis is a pure function of it.
#pragma once

#include <string>

#include "tools/diagnosis.h"
#include "topology/snapshot.h"

namespace spark {

struct Examination {
  std::string version;  // of the spark-net that made it
  HostSnapshot host;
};

// Reads this host, and changes nothing.
Examination examineThisHost();

Json toJson(const Examination& examination);
// Throws Failure of kind kUsage, naming `source`.
Examination examinationFrom(const Json& document, const std::string& source);

Diagnosis diagnoseHost(const Examination& examination);

}  // namespace spark
