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

// What the pair asks of the relay afterwards. Each returns the flow that needs it.
Flow& resume(RelayedPair& job) {
  job.flow->hold = false;
  return *job.flow;
}

// A receive is accepted even where nothing can arrive.
Flow& resumeReceiverFirst(RelayedPair& job) {
  job.flow->sender.idle = true;
  job.flow->hold = false;
  job.world.runFor(1s);
  job.flow->sender.idle = false;
  return *job.flow;
}

Flow& connectAgain(RelayedPair& job) { return job.addFlow(0, 2, kTrickle); }

struct Sequel {
  const char* name;
  const char* layout;
  Duration rest;
  Flow& (*play)(RelayedPair& job);
};

void PrintTo(const Sequel& sequel, std::ostream* out) { *out << sequel.name; }

class LostRelay : public testing::TestWithParam<Sequel> {
 protected:
  // Of the end that fails first. Empty if the pair goes on.
  static std::string errorAfterRefusing(uint64_t allocation) {
    RelayedPair job(GetParam().layout);
    job.rest();
    std::optional<AllocationFailer> failer(std::in_place, Refusal::kOne, allocation);
    job.rebuildHops();
    failer.reset();
    job.world.runFor(GetParam().rest);
    const Flow& flow = GetParam().play(job);
    const uint64_t before = flow.receiver.finished;
    const auto decided = [&] { return flow.receiver.finished > before + 1 || flow.failed(); };
    EXPECT_TRUE(job.world.runUntil(decided, 70s)) << job.transcript();
    return flow.sender.error.empty() ? flow.receiver.error : flow.sender.error;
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
                         testing::Values(Sequel{"AfterARest", "LineOf4", 5min, resume},
                                         Sequel{"WhenTheReceiverResumesFirst", "LineOf4", 5min, resumeReceiverFirst},
                                         Sequel{"AfterALostCable", "Triangle", 0s, resume},
                                         Sequel{"ForANewConnection", "Triangle", 2min, connectAgain}),
                         testing::PrintToStringParamName());

void runShortForASecond(Cluster& job, Duration later) {
  job.rank(1).process.sockets.outOfMemory = true;
  job.world.runFor(1s);
  job.rank(1).process.sockets.outOfMemory = false;
  job.world.runFor(later);
  EXPECT_GT(job.alertsWith("ulimit -v"), 0);
}

// The flow's receiver hears nothing more, though its links stay up.
void expectOnlyTheCableToBeNamed(Cluster& job, const Flow& flow, size_t receiver) {
  for (Half& half : job.node(receiver).halves) half.setFaults({.dropIncoming = true});
  ASSERT_TRUE(job.run(70s)) << job.transcript();
  for (const Flow::Side* side : {&flow.sender, &flow.receiver})
    EXPECT_EQ(side->cause, Cause::kRecoveryTimedOut) << side->error;
}

TEST(LostRelayOfAPair, IsNotPutDownToAShortageThatMessagesHaveOutlasted) {
  RelayedPair job("LineOf4");
  runShortForASecond(job, 1min);
  expectOnlyTheCableToBeNamed(job, *job.flow, 2);
}

TEST(LostPathOfTwoHosts, IsNotPutDownToARelay) {
  Pair job("SubnetPerHalf", {"NCCL_SPARK_TCP_FALLBACK=never"});
  const Flow& flow = job.start(kTrickle);
  runShortForASecond(job, 5s);
  expectOnlyTheCableToBeNamed(job, flow, 1);
}

void expectAFrozenHostToBeNamed(const std::string& layout, size_t sender) {
  Cluster job(layouts::named(layout));
  job.addFlow(0, 1, kTrickle);
  if (sender != 1) job.addFlow(1, 2, {.messages = 0});
  Flow& unused = job.addFlow(sender, 2, kTrickle);
  unused.hold = true;
  ASSERT_TRUE(job.connect()) << job.transcript();
  runShortForASecond(job, 1min);
  ASSERT_EQ(unused.route().middles, 1 - sender) << job.transcript();
  job.node(2).setFrozen(true);
  unused.hold = false;
  ASSERT_TRUE(job.world.runUntil([&] { return unused.failed(); }, 90s)) << job.transcript();
  EXPECT_EQ(unused.sender.cause, Cause::kRecoveryTimedOut) << unused.sender.error;
}

TEST(LostHost, IsNotPutDownToARelay) { expectAFrozenHostToBeNamed("Triangle", 1); }

TEST(LostHost, IsNotPutDownToTheRelayThatLedToIt) { expectAFrozenHostToBeNamed("LineOf4", 0); }

}  // namespace
}  // namespace spark::fabric
