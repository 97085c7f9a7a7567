// The sockets that the fabric otherwise stands in for, on loopback.
#include <gtest/gtest.h>

#include <array>
#include <functional>
#include <new>

#include "tests/fabric/engine/memory/allocation_failer.h"
#include "transport/os/posix_network.h"

namespace spark::fabric {
namespace {

// False if that allocation was not reached.
bool acceptRunsOutAt(ServerSocket& server, uint64_t allocation) {
  const AllocationFailer failer(allocation, 1);
  try {
    server.accept();
  } catch (const std::bad_alloc&) {
    return true;
  }
  return false;
}

TEST(RealSockets, ACallerIsTakenOrHungUpOnAfterAcceptHasRunOutOfMemory) {
  for (uint64_t allocation = 0;; allocation++) {
    DescriptorTable descriptors;
    PosixNetwork network(descriptors);
    const std::unique_ptr<ServerSocket> server = network.listen(true);
    const std::unique_ptr<Socket> caller = network.dial(*Address::parse("127.0.0.1"), server->port());
    const auto eventually = [&](const std::function<bool()>& done) {
      for (const Time deadline = SteadyClock().now() + 10s; SteadyClock().now() < deadline; network.wait(10ms))
        if (done()) return true;
      return false;
    };
    ASSERT_TRUE(eventually([&] { return caller->dialResult() == 0; }));
    network.wait(10ms);  // takes the one event that the call raises

    if (!acceptRunsOutAt(*server, allocation)) {
      EXPECT_GT(allocation, 0U);
      break;
    }
    std::array<std::byte, 1> byte{};
    EXPECT_TRUE(eventually([&] { return server->accept().socket || caller->read(byte).error != 0; })) << allocation;
  }
}

}  // namespace
}  // namespace spark::fabric
