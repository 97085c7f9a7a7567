// What only the real libibverbs and libmlx5 can show of the shipped library.
#include <gtest/gtest-spi.h>
#include <gtest/gtest.h>

#include <numeric>
#include <set>
#include <utility>

#include "tests/mlx5/observations.h"
#include "tests/mlx5/sandbox.h"
#include "tests/mlx5/shim/system_calls.h"
#include "tests/mlx5/spark_host.h"

namespace spark::mlx5 {
namespace {

using EceOptions = std::set<uint32_t>;

EceOptions takeEceAtRtr() {
  const std::vector<uint32_t> all = std::exchange(LockedDriver()->eceAtRtr, {});
  return {all.begin(), all.end()};
}

void awaitNoVerbsObjects() {
  await("every QP, CQ and region to be destroyed", [] {
    const LockedDriver driver;
    return driver->nic.qps.empty() && driver->nic.cqs.empty() && driver->nic.regions.empty();
  });
}

TEST(Mlx5, StartsOnBothHalvesAndLeavesNothing) {
  runInSandbox([] {
    const SparkHost host;
    {
      PluginPair pair;
      awaitBothHalves(pair);
    }
    awaitNoVerbsObjects();
    EXPECT_EQ(stderrSoFar(), "");
  });
}

// The plugin asks for 128 bytes. The provider rounds the request up to 256, of which it keeps 68 for headers.
TEST(Mlx5, SendsInlineUpToTheProvidersLimit) {
  runInSandbox([] {
    constexpr size_t kLimit = 188;
    const SparkHost host;
    PluginPair pair;
    std::vector<size_t> sizes(2 * kLimit);
    std::iota(sizes.begin(), sizes.end(), 0);
    takeStripes();
    pair.exchange(sizes);

    const std::vector<Stripe> stripes = takeStripes();
    EXPECT_EQ(stripes.size(), 2 * sizes.size());
    for (const Stripe& stripe : stripes)
      ASSERT_EQ(stripe.inlined, stripe.bytes > 0 && stripe.bytes <= kLimit) << stripe.bytes << " bytes";
    EXPECT_EQ(stderrSoFar(), "");
  });
}

TEST(Mlx5, ConnectsEveryQpWithEce) {
  runInSandbox([] {
    const SparkHost host;
    PluginPair pair;
    awaitBothHalves(pair);
    EXPECT_EQ(takeEceAtRtr(), EceOptions{kEceOptions});
  });
}

TEST(Mlx5, ConnectsNoQpWithEceWhenItIsTurnedOff) {
  runInSandbox([] {
    setenv("NCCL_IB_ECE_ENABLE", "0", 1);
    const SparkHost host;
    PluginPair pair;
    awaitBothHalves(pair);
    EXPECT_EQ(takeEceAtRtr(), EceOptions{0});
  });
}

TEST(Mlx5, OutlivesEitherHalfAndTakesItBack) {
  runInSandbox([] {
    SparkHost host;
    {
      PluginPair pair;
      awaitBothHalves(pair);
      for (const auto& [lost, left] : {std::pair(kPort0A, kPort0B), std::pair(kPort0B, kPort0A)}) {
        exchangeThroughFault(pair, lost, [&, half = lost] { host.setLinkUp(half, false); });
        EXPECT_EQ(halvesThatCarry(pair), Halves{left});
        awaitAlert(deviceName(lost) + " of spark.: (the link )?went down");
        host.setLinkUp(lost, true);
        awaitBothHalves(pair);
      }
    }
    EXPECT_EQ(takeEceAtRtr(), EceOptions{kEceOptions});
    awaitNoVerbsObjects();
  });
}

// libibverbs keeps its list of devices from one call to the next, and fails to destroy what a vanished one held.
TEST(Mlx5, RunsOnTcpWhileUnpluggedAndThenReturns) {
  runInSandbox([] {
    SparkHost host;
    {
      PluginPair pair;
      awaitBothHalves(pair);
      exchangeThroughFault(pair, kPort0B, [&] {
        for (const Half half : kHalves) host.unplug(half);
      });
      EXPECT_EQ(halvesThatCarry(pair), Halves{});
      awaitAlert("disappeared or reported a fatal error");
      awaitAlert("Traffic now uses TCP");
      for (const Half half : kHalves) host.plugIn(half, deviceName(half));
      awaitBothHalves(pair);
    }
    awaitNoVerbsObjects();
  });
}

#define VERB(name) reinterpret_cast<decltype(&name)>(const_cast<void*>(contract::findTable("libibverbs.so.1", #name)))

TEST(Mlx5Shim, FailsByNameOnARequestThatItDoesNotKnow) {
  runInSandbox([] {
    const SparkHost host;
    const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> devices(VERB(ibv_get_device_list)(nullptr),
                                                                       VERB(ibv_free_device_list));
    ASSERT_TRUE(devices && *devices);
    const std::unique_ptr<ibv_context, int (*)(ibv_context*)> context(VERB(ibv_open_device)(*devices),
                                                                      VERB(ibv_close_device));
    ASSERT_TRUE(context);
    const std::unique_ptr<ibv_cq, int (*)(ibv_cq*)> cq(VERB(ibv_create_cq)(context.get(), 1, nullptr, nullptr, 0),
                                                       VERB(ibv_destroy_cq));
    ASSERT_TRUE(cq);
    EXPECT_NONFATAL_FAILURE(VERB(ibv_resize_cq)(cq.get(), 64), "IB_USER_VERBS_CMD_RESIZE_CQ");
  });
}

// The shim's kernel does not say that it copies pinned pages on fork.
TEST(Mlx5, ProtectsPinnedPagesFromAForkWhereTheKernelDoesNot) {
  runInSandbox([] {
    const SparkHost host;
    const PluginPair pair;
    EXPECT_EQ(VERB(ibv_is_fork_initialized)(), IBV_FORK_ENABLED);
  });
}

#undef VERB

}  // namespace
}  // namespace spark::mlx5
