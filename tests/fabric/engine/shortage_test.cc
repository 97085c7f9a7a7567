// A process that runs out of descriptors, threads or memory goes on, or both hosts name the limit.
#include <gtest/gtest.h>

#include "tests/fabric/engine/harness/pair.h"

namespace spark::fabric {
namespace {

struct Resource {
  const char* name;
  const char* limit;
  void (*exhaust)(Process& process, bool on);
};

const std::vector<Resource> kResources{
    {"Descriptors", "ulimit -n", [](Process& process, bool on) { process.sockets.outOfDescriptors = on; }},
    {"Threads", "ulimit -u", [](Process& process, bool on) { process.outOfThreads = on; }},
    {"LockedMemory", "ulimit -l", [](Process& process, bool on) { process.nic.memlockBytes = on ? 0 : 1 << 30; }},
};

class RunningOut : public testing::TestWithParam<Resource> {
 protected:
  static void allowLockedMemory(Pair& pair) {
    for (Rank& rank : pair.ranks) rank.process.nic.memlockBytes = 1 << 30;
  }

  static void expectOnlyTheLimitBlamed(const std::string& text) {
    EXPECT_NE(text.find(GetParam().limit), std::string::npos) << text;
    for (const char* innocent : {"cable", "firewall", "driver", "frozen", "has died"})
      EXPECT_EQ(text.find(innocent), std::string::npos) << text;
  }

  // As NCCL's user does, it ends the job at the first error.
  static void expectSuccessOrTheLimit(Pair& pair, const Flow& flow) {
    ASSERT_TRUE(pair.world.runUntil([&] { return flow.finished() || flow.failed(); }, 70s)) << pair.transcript();
    pair.world.runFor(5s);
    for (const Flow::Side* side : {&flow.sender, &flow.receiver})
      if (!side->error.empty()) expectOnlyTheLimitBlamed(side->error);
    EXPECT_EQ(pair.alertsWith("cable"), 0) << pair.transcript();
    EXPECT_EQ(pair.abort(), "");
  }
};

TEST_P(RunningOut, AtAnyMomentOfTheFirstContactIsSurvivedOrNamed) {
  for (const size_t rank : {0, 1})
    for (Duration moment = 20us; moment < 10ms; moment *= 2) {
      SCOPED_TRACE(testing::Message() << "rank " << rank << " after " << moment.count() << " ns");
      Pair pair;
      allowLockedMemory(pair);
      const Flow& flow = pair.addFlow(0, 1, {.messages = 2, .bytes = 64, .slowestPoll = 100ms});
      pair.world.runFor(moment);
      GetParam().exhaust(pair.rank(rank).process, true);
      expectSuccessOrTheLimit(pair, flow);
    }
}

TEST_P(RunningOut, ForAWhileAtTheFirstContactIsSurvived) {
  for (const size_t rank : {0, 1}) {
    Pair pair;
    allowLockedMemory(pair);
    const Flow& flow = pair.addFlow(0, 1, kTrickle);
    pair.world.runFor(10us);
    GetParam().exhaust(pair.rank(rank).process, true);
    pair.world.runFor(4s);
    GetParam().exhaust(pair.rank(rank).process, false);
    ASSERT_TRUE(pair.connect()) << flow.sender.error << pair.transcript();
    EXPECT_TRUE(pair.awaitRails(flow, 2, 15s)) << pair.transcript();
    EXPECT_GE(pair.rank(rank).log.alertsWith(GetParam().limit), 1) << pair.transcript();
    EXPECT_EQ(pair.finish(), "");
  }
}

TEST_P(RunningOut, DuringARecoveryIsSurvivedOrNamed) {
  for (const char* setting : {"NCCL_SPARK_TCP_FALLBACK=auto", "NCCL_SPARK_TCP_FALLBACK=never"})
    for (const size_t rank : {0, 1}) {
      SCOPED_TRACE(testing::Message() << setting << ", rank " << rank);
      Pair pair("SubnetPerHalf", {setting});
      allowLockedMemory(pair);
      Load load = kTrickle;
      load.messages = 10;
      const Flow& flow = pair.start(load);
      GetParam().exhaust(pair.rank(rank).process, true);
      for (Half& half : pair.b.halves) half.failQps();
      expectSuccessOrTheLimit(pair, flow);
    }
}

INSTANTIATE_TEST_SUITE_P(Of, RunningOut, testing::ValuesIn(kResources), [](const auto& row) { return row.param.name; });

TEST(OutOfThreads, ForTenSecondsAtTheFirstContactEndsNoJobAndBlamesNoCable) {
  for (const auto& [layout, fallback] :
       {std::pair{"SubnetPerHalf", "auto"}, {"SubnetPerHalf", "always"}, {"TwoCables", "auto"}})
    for (const size_t rank : {0, 1}) {
      Pair pair(layout, {std::string("NCCL_SPARK_TCP_FALLBACK=") + fallback});
      pair.rank(rank).process.outOfThreads = true;
      const Flow& flow = pair.addFlow(0, 1, kTrickle);
      pair.world.runFor(10s);
      pair.rank(rank).process.outOfThreads = false;
      ASSERT_TRUE(pair.connect()) << flow.sender.error;
      EXPECT_TRUE(pair.awaitRails(flow, 2, 15s));
      EXPECT_EQ(pair.alertsWith("cable"), 0) << pair.transcript();
      EXPECT_EQ(pair.finish(), "");
    }
}

TEST(OutOfThreads, AConnectionThatFallsToTcpIsNamedOnBothHosts) {
  Pair pair;
  const Flow& flow = pair.start(kTrickle);
  pair.rank(0).process.outOfThreads = true;
  Half& home = pair.half(flow.route().rails[0].local);
  ASSERT_TRUE(home.failQp(home.qps.rbegin()->first));
  pair.world.runFor(8s);
  ASSERT_TRUE(flow.route().tcp) << pair.transcript();
  for (Rank& rank : pair.ranks) {
    EXPECT_EQ(rank.log.alertsWith("but some connections run on TCP. Meanwhile on spark-0, cannot start a thread"), 1)
        << pair.transcript();
    EXPECT_TRUE(rank.status().peers.at(0).onTcp);
  }
  pair.rank(0).process.outOfThreads = false;
  EXPECT_TRUE(pair.awaitRails(flow, 2, 1min));
  EXPECT_EQ(pair.finish(), "");
}

TEST(OutOfLockedMemory, ABusyConnectionThatCannotTakeASecondHalfKeepsItsRailsAndBacksOff) {
  Pair pair;
  Nic& nic = pair.rank(0).process.nic;
  nic.memlockBytes = 3 << 20;
  pair.b.half(0, 1).setUp(false);
  const Flow& flow = pair.start();
  pair.b.half(0, 1).setUp(true);
  pair.world.runFor(1min);
  EXPECT_LT(nic.counts.qpsCreated, 40U);
  EXPECT_EQ(flow.route().epoch, 1);
  for (const Rank& rank : pair.ranks)
    EXPECT_EQ(rank.log.alertsWith("but some connections run on one half") > 0, true) << pair.transcript();
  EXPECT_EQ(pair.alertsWith("check the cable"), 0) << pair.transcript();
  EXPECT_EQ(pair.finish(), "");
}

TEST(OutOfMemory, ForCallersStopsNoRecovery) {
  Pair pair;
  const Flow& flow = pair.start(kTrickle);
  for (Rank& rank : pair.ranks) rank.process.sockets.outOfMemory = true;
  pair.b.half(0, 1).setUp(false);
  EXPECT_TRUE(pair.awaitRails(flow, 1, 2s)) << pair.transcript();
  pair.b.half(0, 1).setUp(true);
  EXPECT_TRUE(pair.awaitRails(flow, 2, 15s)) << pair.transcript();
  EXPECT_EQ(pair.finish(), "");
}

TEST(OutOfMemory, WhileNothingChangesStartsNoNewSearch) {
  Pair pair("SubnetPerHalf", {"NCCL_SPARK_TCP_FALLBACK=always"});
  for (Half& half : pair.b.halves) half.setFaults({.packetLoss = 1});
  const Flow& flow = pair.start(kTrickle);
  ASSERT_TRUE(flow.route().tcp);
  Process& process = pair.rank(0).process;
  uint64_t before = 0;
  for (const Time deadline = pair.world.now() + 10min; before != process.nic.counts.qpsCreated;
       pair.world.runFor(10s)) {
    ASSERT_LT(pair.world.now(), deadline) << "there is a pause between two searches";
    before = process.nic.counts.qpsCreated;
  }
  process.sockets.outOfMemory = true;
  pair.world.runFor(200ms);
  process.sockets.outOfMemory = false;
  pair.world.runFor(500ms);
  EXPECT_EQ(pair.alertsWith("ulimit -v"), 1);
  EXPECT_EQ(process.nic.counts.qpsCreated, before);
  EXPECT_EQ(pair.finish(), "");
}

TEST(OutOfMemory, ARankThatCanTakeNoCallerFailsWithTheLimit) {
  Pair pair;
  pair.rank(1).process.sockets.outOfMemory = true;
  const Flow& flow = pair.addFlow(0, 1, kTrickle);
  ASSERT_TRUE(pair.world.runUntil([&] { return flow.failed(); }, 70s)) << pair.transcript();
  for (const char* part : {"spark-1", "ulimit -v"})
    EXPECT_NE(flow.receiver.error.find(part), std::string::npos) << flow.receiver.error;
  EXPECT_EQ(pair.abort(), "");
}

TEST(OutOfMemory, ForAMomentFailsNoAcceptThatWaitsForALateRank) {
  Pair pair("SubnetPerHalf", {"NCCL_SPARK_RECOVERY_TIMEOUT=10s"});
  Rank& rank = pair.rank(0);
  HandleBytes handle{};
  const ListenerId listener = rank.listen(1, handle);
  rank.process.sockets.outOfMemory = true;
  pair.world.runFor(2s);
  rank.process.sockets.outOfMemory = false;
  for (int second = 0; second < 30; second++) {
    pair.world.runFor(1s);
    EXPECT_NO_THROW(rank.accept(listener)) << second;
  }
}

TEST(OutOfMemory, ForAMomentHidesNoFaultOfTheCabling) {
  Cluster line(layouts::named("LineOf4"), {"NCCL_SPARK_TCP_FALLBACK=never"});
  const Flow& flow = line.addFlow(0, 2, kTrickle);
  line.world.runFor(1s);
  line.rank(0).process.sockets.outOfMemory = true;
  line.world.runFor(1s);
  line.rank(0).process.sockets.outOfMemory = false;
  ASSERT_TRUE(line.run(70s)) << line.transcript();
  EXPECT_EQ(flow.sender.cause, Cause::kOutOfResources);
  for (const char* part : {"no cable", "ulimit -v"})
    EXPECT_NE(flow.sender.error.find(part), std::string::npos) << flow.sender.error;
  EXPECT_EQ(line.abort(), "");
}

TEST(OutOfMemory, OnAThirdRankHidesNoFaultOfARelay) {
  Cluster line(layouts::named("LineOf4"), {"NCCL_SPARK_TCP_FALLBACK=never"});
  for (const size_t from : {0, 1}) line.addFlow(from, from + 1, {.messages = 0});
  const Flow& flow = line.addFlow(0, 2, kTrickle);
  ASSERT_TRUE(line.world.runUntil([&] { return flow.receiver.finished > 1; }, 10s)) << line.transcript();
  line.rank(1).process.sockets.outOfMemory = true;
  for (Half& half : line.node(2).halves) half.setUp(false);
  ASSERT_TRUE(line.run(70s)) << line.transcript();
  for (const char* part : {"check the cable", "ulimit -v"})
    EXPECT_NE(flow.sender.error.find(part), std::string::npos) << flow.sender.error;
  EXPECT_EQ(line.abort(), "");
}

TEST(OutOfDescriptors, ARankThatIsCalledFailsAtBothEndsWithTheLimit) {
  Pair pair;
  const Flow& flow = pair.addFlow(0, 1, kTrickle);
  pair.world.runFor(10us);
  pair.rank(1).process.sockets.outOfDescriptors = true;
  ASSERT_TRUE(pair.run(70s)) << pair.transcript();
  for (const Flow::Side* side : {&flow.sender, &flow.receiver})
    for (const char* part : {"spark-1", "ulimit -n"})
      EXPECT_NE(side->error.find(part), std::string::npos) << side->error;
  EXPECT_EQ(pair.abort(), "");
}

TEST(OutOfDescriptors, ARankWhoseCallerGivesUpFirstFailsWithTheLimitToo) {
  Pair pair;
  Flow& flow = pair.addFlow(0, 1, kTrickle);
  pair.world.runFor(10us);
  pair.rank(1).process.sockets.outOfDescriptors = true;
  pair.world.runFor(59s);
  flow.close(flow.sender);
  pair.rank(0).stop();
  pair.world.runFor(2s);
  EXPECT_NE(flow.receiver.error.find("ulimit -n"), std::string::npos) << flow.receiver.error;
  EXPECT_EQ(pair.abort(), "");
}

TEST(OutOfDescriptors, ACallerThatIsNeverAnsweredGivesUpInTheEnd) {
  Pair pair;
  const Flow& flow = pair.addFlow(0, 1, {.slowestPoll = 1s});
  pair.world.runFor(10us);
  pair.rank(1).process.stop();
  pair.world.runFor(31min);
  for (const char* part : {"spark-1", "has not answered", "ulimit -n"})
    EXPECT_NE(flow.sender.error.find(part), std::string::npos) << flow.sender.error;
  pair.rank(1).process.resume();
  EXPECT_EQ(pair.abort(), "");
}

}  // namespace
}  // namespace spark::fabric
