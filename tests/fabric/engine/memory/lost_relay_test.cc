// A middle that is refused memory may give up a neighbour for good. The pair that it relayed must learn why.
#include <gtest/gtest.h>

#include <optional>

#include "tests/fabric/engine/harness/pair.h"
#include "tests/fabric/engine/memory/allocation_failer.h"

namespace spark::fabric {
namespace {

using Refusal = AllocationFailer::Refusal;

// Rank 1 relays from 0 to 2, which in a triangle have lost their own cable.
struct RelayedPair : Cluster {
  explicit RelayedPair(const std::string& layout) : Cluster(layouts::named(layout), {"NCCL_SPARK_TCP_FALLBACK=never"}) {
    for (const size_t from : {0, 1}) addFlow(from, from + 1, {.messages = 0});
    flow = &addFlow(0, 2, kTrickle);
    EXPECT_TRUE(connect()) << transcript();
    if (layout == "Triangle") node(0).port(1).setPlugged(false);
    world.runFor(3s);
    EXPECT_EQ(flow->route().middles, 1U) << transcript();
  }

  // With no receive left open, as between two requests to a server.
  void rest() {
    EXPECT_TRUE(world.runUntil([&] { return flow->sender.posted == flow->receiver.posted; }, 1s));
    flow->hold = true;
    world.runFor(1s);
  }

  void rebuildHops() {
    for (Half& half : node(1).halves) half.failQps();
    world.runFor(1s);
  }

  Flow* flow;
};

class LostRelay : public testing::TestWithParam<std::pair<const char*, Duration>> {
 protected:
  // Empty if the pair goes on.
  static std::string errorAfterRefusing(uint64_t allocation) {
    const auto [layout, rest] = GetParam();
    RelayedPair job(layout);
    job.rest();
    std::optional<AllocationFailer> failer(std::in_place, Refusal::kOne, allocation);
    job.rebuildHops();
    failer.reset();
    job.world.runFor(rest);
    job.flow->hold = false;
    const uint64_t before = job.flow->receiver.finished;
    const auto decided = [&] { return job.flow->receiver.finished > before + 1 || !job.flow->sender.error.empty(); };
    EXPECT_TRUE(job.world.runUntil(decided, 70s)) << job.transcript();
    return job.flow->sender.error;
  }
};

TEST_P(LostRelay, NamesTheLimitOfTheMiddle) {
  constexpr int kEnough = 3;
  constexpr uint64_t kStride = 7;
  int timedOut = 0;
  for (uint64_t allocation = 0; allocation < 200 * kStride && timedOut < kEnough; allocation += kStride) {
    const std::string error = errorAfterRefusing(allocation);
    if (error.empty()) continue;
    EXPECT_NE(error.find("ulimit -v"), std::string::npos) << allocation << ": " << error;
    timedOut += error.find("NCCL_SPARK_RECOVERY_TIMEOUT") != std::string::npos ? 1 : 0;
  }
  EXPECT_EQ(timedOut, kEnough) << "some refusals cost the pair its relay";
}

INSTANTIATE_TEST_SUITE_P(, LostRelay,
                         testing::Values(std::pair("LineOf4", Duration(5min)), std::pair("Triangle", Duration(0s))),
                         [](const auto& row) { return row.param.first; });

TEST(LostRelayOfAPair, IsNotPutDownToAShortageThatMessagesHaveOutlasted) {
  RelayedPair job("LineOf4");
  job.rank(1).process.sockets.outOfMemory = true;
  job.world.runFor(1s);
  job.rank(1).process.sockets.outOfMemory = false;
  job.world.runFor(1min);
  ASSERT_GT(job.alertsWith("ulimit -v"), 0);
  for (Half& half : job.node(2).halves) half.setUp(false);
  ASSERT_TRUE(job.run(70s)) << job.transcript();
  EXPECT_EQ(job.flow->sender.cause, Cause::kRecoveryTimedOut) << job.flow->sender.error;
}

}  // namespace
}  // namespace spark::fabric
