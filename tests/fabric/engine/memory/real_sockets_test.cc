// The sockets that the fabric otherwise stands in for, on loopback.
#include <gtest/gtest.h>

#include "tests/fabric/engine/memory/allocation_failer.h"
#include "tests/support/eventually.h"
#include "transport/os/posix_network.h"

namespace spark::fabric {
namespace {

TEST(RealSockets, ACallerStillWaitsAfterAcceptHasRunOutOfMemory) {
  for (uint64_t allocation = 0;; allocation++) {
    DescriptorTable descriptors;
    PosixNetwork network(descriptors);
    const std::unique_ptr<ServerSocket> server = network.listen(true);
    const std::unique_ptr<Socket> caller = network.dial(*Address::parse("127.0.0.1"), server->port());
    ASSERT_TRUE(support::eventually(network, [&] { return caller->dialResult() == 0; }));
    network.wait(10ms);  // takes the one event that the call raises

    if (!runsOutAt(allocation, [&] { server->accept(); })) {
      EXPECT_GT(allocation, 0U);
      break;
    }
    EXPECT_TRUE(support::eventually(network, [&] { return server->accept().socket != nullptr; })) << allocation;
  }
}

}  // namespace
}  // namespace spark::fabric
