// Two copies of the shipped library in one process, each taking the other for another host, and a connection each way.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "tests/contract/traffic.h"

namespace spark::mlx5 {

// It belongs in a sandbox that has a SparkHost, whose devices both copies use. Whatever goes wrong is thrown.
class PluginPair {
 public:
  static constexpr size_t kLargestMessage = 256 * contract::kKiB;

  PluginPair();

  // Sends and checks these messages each way, with as many in flight as NCCL may have.
  void exchange(const std::vector<size_t>& sizes);
  contract::NetDriver& net(size_t copy) { return *copies_.at(copy).net; }

 private:
  struct Copy {
    std::unique_ptr<contract::NetDriver> net;
    contract::Link link;
  };

  std::array<Copy, 2> copies_;
};

}  // namespace spark::mlx5
