// The transports that are compared, each behind the same driver.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tests/contract/net_driver.h"

namespace spark::bench {

class Contender {
 public:
  // `name` is spark, default, fused or socket. `library` is the plugin for the first, and libnccl for the others.
  Contender(const std::string& name, const std::string& library);

  contract::NetDriver& net() { return *net_; }
  int deviceFor(size_t connection) const { return devices_[connection % devices_.size()]; }
  // As for a new communicator.
  void restart();

 private:
  const void* table_;
  std::unique_ptr<contract::NetDriver> net_;
  std::vector<int> devices_{0};
};

}  // namespace spark::bench
