// One process's sockets.
#pragma once

#include <functional>
#include <vector>

#include "tests/fabric/world/tcp.h"
#include "transport/os/network.h"

namespace spark::fabric {

class Sockets final : public Network {
 public:
  Sockets(Tcp& tcp, Node& node, std::function<void()> wakeProcess)
      : tcp_(tcp), node_(node), wake_(std::move(wakeProcess)) {}

  std::unique_ptr<ServerSocket> listen(bool loopbackOnly) override;
  std::unique_ptr<Socket> dial(const Address& address, uint16_t port) override;
  void watch(int /*descriptor*/) override {}  // verbs events wake the process by themselves
  void wake() override { wake_(); }

  // Sockets and listeners that have not been destroyed.
  size_t openCount() const { return streams_.size() + listeners_.size(); }
  void kill();

  uint64_t dials = 0;
  bool outOfDescriptors = false;
  bool outOfMemory = false;  // accept throws
  CallFailer failer;         // counts listen, dial, accept with a caller waiting, read and write

 private:
  class Stream;
  class Server;

  Tcp& tcp_;
  Node& node_;
  std::function<void()> wake_;
  std::vector<Tcp::End> streams_;
  std::vector<std::shared_ptr<ListeningSocket>> listeners_;
};

}  // namespace spark::fabric
