// The one-step all-reduce, above real engines.
#include <gtest/gtest.h>

#include "tests/fabric/engine/harness/cluster.h"
#include "tests/fabric/engine/harness/reduction.h"
#include "tests/tiers/seed.h"

namespace spark::fabric {
namespace {

using MemberState = Reduction::Member::State;

class ReducingJob : public Cluster {
 public:
  // With no order, the ranks are in that of the nodes.
  ReducingJob(const std::string& layout, const ReductionLoad& load, const std::vector<size_t>& order = {},
              const std::vector<std::string>& environment = {}, uint64_t seed = test::firstSeed())
      : Cluster(layouts::named(layout), environment, seed), reduction(world, ranksIn(order), load) {}

  // Of all ranks, by RDMA between neighbours or otherwise.
  uint64_t payload(bool direct) {
    uint64_t bytes = 0;
    for (Rank& each : ranks)
      for (const PeerStatus& peer : each.status().peers)
        for (const Carried& carried : peer.carried)
          if ((carried.half != kByTcp && carried.half != kByRelay) == direct) bytes += carried.sent;
    return bytes;
  }

  // What went wrong at any time.
  std::string end() {
    std::string trouble = reduction.finish() ? "" : "it did not finish\n";
    trouble += reduction.errors();
    for (Reduction::Member& member : reduction.members) reduction.close(member);
    for (Rank& each : ranks) trouble += each.hasEngine() ? "an engine is still in use\n" : "";
    return trouble + abort();
  }

  Reduction reduction;

 private:
  std::vector<Rank*> ranksIn(const std::vector<size_t>& order) {
    std::vector<Rank*> all;
    for (size_t at = 0; at < (order.empty() ? ranks.size() : order.size()); at++)
      all.push_back(&rank(order.empty() ? at : order[at]));
    return all;
  }
};

constexpr ReductionLoad kSteadyReductions{.varySizes = true, .window = 2, .pause = 20ms, .slowestPoll = 5ms};

TEST(OneStep, GivesEveryRankTheSameBitsBetweenNeighboursAlone) {
  const std::vector<std::pair<const char*, std::vector<size_t>>> jobs{
      {"Triangle", {}},          {"SwitchOf4", {}},         {"SwitchOf16", {0, 9, 2, 3, 4, 5, 6, 15}},
      {"RingOf4", {0, 1, 2, 3}}, {"RingOf4", {0, 2, 1, 3}}, {"RingOf4", {0, 1, 3, 2}}};
  for (const auto& [layout, order] : jobs) {
    ReducingJob job(layout, {.operations = 24, .bytes = 20 << 10, .window = 3}, order);
    ASSERT_TRUE(job.reduction.join() && job.reduction.run()) << layout << job.reduction.errors() << job.transcript();
    const size_t ranks = job.reduction.members.size();
    EXPECT_NEAR(job.payload(true), 24 * 20480.0 * ranks * (ranks - 1), 2000) << "each input reaches each rank once";
    EXPECT_EQ(job.payload(false), 0U);
    EXPECT_EQ(job.end(), "");
    EXPECT_EQ(job.alerts(), 0U) << job.transcript();
  }
}

TEST(OneStep, TakesAnySizeWithAsManyOpenAsNcclHas) {
  for (const char* layout : {"Triangle", "RingOf4"}) {
    ReducingJob job(layout, {.operations = 20, .bytes = 700 << 10, .varySizes = true, .window = 9});
    EXPECT_TRUE(job.reduction.join() && job.reduction.run());
    EXPECT_EQ(job.end(), "");
  }
}

TEST(OneStep, OnARingNeedsNeitherRelaysNorTcp) {
  for (const char* setting : {"NCCL_SPARK_TCP_FALLBACK=never", "NCCL_SPARK_TCP_FALLBACK=auto", "NCCL_CUMEM_ENABLE=0"}) {
    ReducingJob job("RingOf4", {.operations = 4}, {0, 2, 1, 3}, {"NCCL_SPARK_RELAY=0", setting});
    EXPECT_TRUE(job.reduction.join() && job.reduction.run());
    EXPECT_EQ(job.end(), "");
    EXPECT_EQ(job.alerts(), 0U) << job.transcript();
  }
}

TEST(OneStep, IsDeclinedByEveryRankOnOtherCabling) {
  for (const auto& [layout, why] : {std::pair{"LineOf4", "it needs a switch, a triangle or a ring of four"},
                                    {"RingOf5", "spark-0 has an RDMA link to spark-1, spark-4"},
                                    {"SwitchOf16", "it needs 3 to 8 hosts, and there are 16"}}) {
    ReducingJob job(layout, {});
    job.reduction.join();
    EXPECT_EQ(job.reduction.count(MemberState::kDeclined), job.ranks.size());
    EXPECT_NE(job.reduction.members[0].error.find(why), std::string::npos) << job.reduction.errors();
    EXPECT_LT(job.world.now() - World::kStart, GroupSetup::kPatience / 2);
    for (Rank& rank : job.ranks) EXPECT_FALSE(rank.hasEngine());
    EXPECT_EQ(job.abort(), "");
  }
}

TEST(OneStep, ARankWithNoLinkGivesTheReasonWithoutTheAdviceForTcp) {
  ReducingJob job("SwitchOf4", {});
  job.node(0).port(0).setPlugged(false);
  job.reduction.join();
  const std::string& error = job.reduction.members[0].error;
  EXPECT_NE(error.find("has an RDMA link to none (there is no RDMA path"), std::string::npos) << error;
  EXPECT_EQ(error.find("Fix:"), std::string::npos) << error;
  EXPECT_EQ(job.abort(), "");
}

TEST(OneStep, IsDeclinedInTimeAndNamesARankThatNeverConnects) {
  ReducingJob job("SwitchOf4", {});
  job.reduction.members[2].idle = true;
  job.world.runFor(GroupSetup::kPatience + 1s);
  EXPECT_EQ(job.reduction.count(MemberState::kDeclined), 3U);
  EXPECT_NE(job.reduction.errors().find("spark-2 did not answer within 30 s"), std::string::npos)
      << job.reduction.errors();
}

TEST(OneStep, OutlivesAHalfAndACable) {
  for (const char* layout : {"Triangle", "RingOf4"}) {
    ReducingJob job(layout, kSteadyReductions, {}, {"NCCL_SPARK_TCP_FALLBACK=never"});
    ASSERT_TRUE(job.reduction.join());
    const auto goesOn = [&] {
      const uint64_t wanted = job.reduction.members[0].finished + 20;
      return job.world.runUntil([&] { return job.reduction.members[0].finished >= wanted; }, 10s);
    };
    job.node(1).half(0, 0).setFaults({.dropOutgoing = true, .dropIncoming = true});
    EXPECT_TRUE(goesOn());
    job.node(0).port(0).setPlugged(false);
    EXPECT_TRUE(goesOn()) << job.transcript();
    EXPECT_GT(job.payload(false), 0U);
    job.node(0).port(0).setPlugged(true);
    EXPECT_TRUE(goesOn());
    EXPECT_EQ(job.end(), "");
  }
}

// Its receives are always posted, which must not look like a job that waits.
TEST(OneStep, WhileIdleWaitsForNothingAndSurvivesAnyOutage) {
  ReducingJob job("Triangle", {.operations = 1, .slowestPoll = 100ms}, {},
                  {"NCCL_SPARK_TCP_FALLBACK=never", "NCCL_SPARK_RECOVERY_TIMEOUT=5"});
  ASSERT_TRUE(job.reduction.join() && job.reduction.run());
  job.world.runFor(1s);
  for (const PeerStatus& peer : job.rank(0).status().peers) EXPECT_FALSE(peer.oldest);
  for (const bool plugged : {false, true}) {
    for (const size_t port : {0, 1}) job.node(0).port(port).setPlugged(plugged);
    job.world.runFor(15s);
  }
  job.reduction.load.operations = 2;
  EXPECT_TRUE(job.reduction.run());
  EXPECT_EQ(job.end(), "");
}

TEST(OneStep, NamesARankThatDiesOrFreezesAfterItsInputWasAwaited) {
  for (const bool dies : {true, false}) {
    ReducingJob job("RingOf4", {.operations = 1, .slowestPoll = 50ms}, {}, {"NCCL_SPARK_RECOVERY_TIMEOUT=5"});
    ASSERT_TRUE(job.reduction.join() && job.reduction.run());
    job.reduction.members[1].idle = true;
    job.reduction.load.operations = 2;
    job.world.runFor(1s);
    dies ? job.rank(1).process.kill() : job.node(1).setFrozen(true);
    EXPECT_TRUE(job.reduction.run(60s)) << dies << job.transcript();
    EXPECT_EQ(job.reduction.count(MemberState::kFailed), 3U);
    EXPECT_TRUE(std::ranges::any_of(job.reduction.members, [](const Reduction::Member& member) {
      return member.error.find("spark-1") != std::string::npos;
    })) << job.reduction.errors();
  }
}

TEST(OneStep, ARankThatClosesFirstFailsNoOther) {
  for (uint64_t seed = 0; seed < 30; seed++) {
    ReducingJob job(seed % 2 == 0 ? "SwitchOf4" : "RingOf4",
                    {.operations = 6, .bytes = 1024, .slowestPoll = 20ms, .closeAtEnd = true}, {}, {},
                    test::firstSeed() + seed);
    // The last is slow to call, so the others have closed when it grants its slots again.
    const Reduction::Member& last = job.reduction.members.back();
    ASSERT_TRUE(job.world.runUntil([&] { return last.started == 6; }, 30s));
    job.reduction.members.back().idle = true;
    job.world.runFor(1s);
    job.reduction.members.back().idle = false;
    EXPECT_TRUE(job.reduction.run());
    EXPECT_EQ(job.end(), "");
  }
}

// NCCL frees the buffer after the first of its many calls of deregMr.
TEST(OneStep, StopsSendingAtTheFirstDeregistrationOfAnAbort) {
  ReducingJob job("Triangle", {.operations = 0});
  ASSERT_TRUE(job.reduction.join());
  Reduction::Member& member = job.reduction.members[0];
  const auto connections = [&] { return job.rank(0).status().peers.at(0).connections; };
  std::byte* const input = member.arena.data();
  const auto registerAgain = [&] { return member.allReduce->registerMemory(input, member.arena.size()); };
  member.allReduce->deregisterMemory(registerAgain());
  EXPECT_EQ(connections(), 2U);
  ASSERT_NE(member.allReduce->start(input, input + 1024, 1024, Element::kInt32, member.memory), nullptr);
  member.allReduce->deregisterMemory(registerAgain());
  EXPECT_EQ(connections(), 1U);
}

TEST(OneStep, NamesRanksWhoseSizesDiffer) {
  ReducingJob job("Triangle", {.operations = 0});
  ASSERT_TRUE(job.reduction.join());
  job.reduction.load.operations = 1;
  job.reduction.members[0].idle = true;
  job.world.runFor(10ms);
  job.reduction.members[0].idle = false;
  job.reduction.load.bytes = 1024;
  EXPECT_TRUE(job.reduction.run());
  EXPECT_NE(job.reduction.errors().find("gave 40960 bytes to an all-reduce, and spark-0 gave 1024"), std::string::npos)
      << job.reduction.errors();
}

}  // namespace
}  // namespace spark::fabric
