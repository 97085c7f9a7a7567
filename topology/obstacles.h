// What keeps a host from using RDMA, as a cause and a remedy on one line.
#pragma once

#include <string>

#include "topology/snapshot.h"

namespace spark {

// Empty if a half is up.
std::string findObstacle(const HostSnapshot& host);

// Empty if the process may pin any amount of memory.
std::string memlockAdvice(const HostSnapshot& host);

}  // namespace spark
