// Plain TCP between hosts, as NCCL's bootstrap, Gloo and Ray need it.
#pragma once

#include "spark/owned_descriptor.h"
#include "tools/cluster/protocol.h"

namespace spark::cluster {

// The kernel completes each call, so nothing has to accept it.
class TcpPorts {
 public:
  OpenedPorts open(const OpenPorts& request);

 private:
  std::vector<OwnedDescriptor> listeners_;
};

// All at once, for kCallTime at most.
CalledPorts callPorts(const CallPorts& request);

}  // namespace spark::cluster
