// What the warnings about a fault say, from the fault to the recovery.
#include <gtest/gtest.h>

#include "tests/fabric/engine/harness/pair.h"

namespace spark::fabric {
namespace {

size_t timesIn(const std::string& line, const std::string& part) {
  size_t count = 0;
  for (size_t at = line.find(part); at != std::string::npos; at = line.find(part, at + 1)) count++;
  return count;
}

void startTwoClasses(Pair& pair) {
  pair.start();
  Load other = kBursts;
  other.options.trafficClass = 106;
  pair.addFlow(0, 1, other);
  ASSERT_TRUE(pair.connect());
  pair.world.runFor(1s);
}

TEST(Warnings, ALostHalfIsToldOnceForAllTrafficClassesWithItsFixAndId) {
  Pair pair;
  startTwoClasses(pair);
  pair.a.half(0, 0).setUp(false);
  pair.world.runFor(2s);
  for (const Rank& rank : pair.ranks) {
    ASSERT_EQ(rank.log.alerts.size(), 1) << pair.transcript();
    const std::string& line = rank.log.alerts[0].text;
    EXPECT_TRUE(line.starts_with("an RDMA path to spark-")) << line;
    EXPECT_EQ(timesIn(line, " was lost (rocep1s0f0 of spark-0: the link went down). Traffic now uses roceP2p1s0f0 "), 1)
        << line;
    EXPECT_EQ(timesIn(line, "now uses"), 1) << line;
    EXPECT_EQ(timesIn(line, "traffic class"), 0) << line;
    EXPECT_EQ(timesIn(line, ". Fix: check the cable"), 1) << line;
    EXPECT_TRUE(line.ends_with(". [path-lost]")) << line;
  }
}

TEST(Warnings, GoodNewsHasNoFixEvenWhileAHalfIsStillDown) {
  Pair pair;
  startTwoClasses(pair);
  const std::vector<RecordingLog::Line>& alerts = pair.rank(0).log.alerts;
  for (const int half : {0, 1}) pair.a.half(0, half).setUp(false);
  pair.world.runFor(5s);
  ASSERT_FALSE(alerts.empty());
  EXPECT_TRUE(alerts.back().text.ends_with(". [tcp-fallback]")) << pair.transcript();

  const size_t before = alerts.size();
  for (const int half : {0, 1}) {
    pair.a.half(0, half).setUp(true);
    pair.world.runFor(4s);
    EXPECT_TRUE(alerts.back().text.starts_with(half == 0 ? "the connection to spark-1 has partly recovered. "
                                                         : "the connection to spark-1 has recovered. "))
        << pair.transcript();
  }
  for (size_t index = before; index < alerts.size(); index++) {
    EXPECT_EQ(timesIn(alerts[index].text, "Fix"), 0) << pair.transcript();
    EXPECT_TRUE(alerts[index].text.ends_with(". [path-restored]")) << pair.transcript();
  }
}

TEST(Warnings, ComingBackOnlyToTcpIsNoGoodNews) {
  Pair pair;
  pair.start(kTrickle);
  pair.a.port(0).setPlugged(false);
  pair.a.setMuted(true);
  pair.world.runFor(15s);
  ASSERT_EQ(pair.rank(0).log.alertsWith("[control-link-lost]"), 1) << pair.transcript();
  pair.a.setMuted(false);
  pair.world.runFor(10s);
  EXPECT_EQ(pair.alertsWith("[path-restored]"), 0) << pair.transcript();
  EXPECT_TRUE(pair.rank(0).log.alerts.back().text.ends_with(". [tcp-fallback]")) << pair.transcript();
}

TEST(Warnings, AnErrorHasTheSameCauseAndFixOnBothHosts) {
  Pair pair("SubnetPerHalf", {"NCCL_SPARK_TCP_FALLBACK=never"});
  pair.a.port(0).setPlugged(false);
  const Flow& flow = pair.addFlow(0, 1, kBursts);
  ASSERT_TRUE(pair.world.runUntil([&] { return flow.sender.cause && flow.receiver.cause; }, 30s)) << pair.transcript();
  EXPECT_EQ(flow.sender.cause, Cause::kNoPath);
  EXPECT_EQ(flow.receiver.cause, Cause::kNoPath);
  EXPECT_EQ(timesIn(flow.sender.error, ". Fix: check the cable"), 1) << flow.sender.error;
  EXPECT_EQ(flow.receiver.error, flow.sender.error);
}

}  // namespace
}  // namespace spark::fabric
