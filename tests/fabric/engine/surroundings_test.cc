// Networks that work, but oddly.
#include <gtest/gtest.h>

#include "tests/fabric/engine/harness/pair.h"

namespace spark::fabric {
namespace {

TEST(Surroundings, AHostWhosePacketsAreAllLostForAWhileIsNotTakenForDead) {
  for (const char* setting : {"NCCL_IB_DISABLE=1", "NCCL_IB_DISABLE=0"})
    for (uint64_t seed = 1; seed <= 8; seed++) {
      Pair pair("SubnetPerHalf", {setting}, seed);
      pair.addFlow(1, 0, kTrickle);
      pair.start(kTrickle);
      pair.world.runFor(seed * 170ms);
      pair.node(seed % 2).setMuted(true);
      pair.world.runFor(10s);
      pair.node(seed % 2).setMuted(false);
      pair.world.runFor(10s);
      EXPECT_EQ(pair.finish(), "") << setting << ", seed " << seed;
    }
}

// TCP alone would repeat the first call after 1, 3 and 7 s, and the last of those is too late.
TEST(Surroundings, AnOutageOfSixSecondsAtAnyMomentOfTheFirstContactEndsNothing) {
  for (const size_t node : {0, 1})
    for (const Duration lasting : {2500ms, 4000ms, 5000ms, 6000ms})
      for (Duration begins = 0us; begins < 30ms; begins = begins * 3 / 2 + 20us) {
        SCOPED_TRACE(testing::Message() << node << " from " << begins.count() << " for " << lasting.count() << " ns");
        Pair pair;
        const Flow& flow = pair.addFlow(0, 1, kTrickle);
        pair.world.runFor(begins);
        pair.node(node).setMuted(true);
        pair.world.runFor(lasting);
        pair.node(node).setMuted(false);
        ASSERT_TRUE(pair.connect()) << flow.sender.error << flow.receiver.error;
        EXPECT_EQ(pair.finish(), "");
      }
}

// NetworkManager gives the interface a link-local address for each try, and takes it away when DHCP times out.
TEST(Surroundings, AnAddressThatKeepsVanishingIsNotWorthLeavingAWorkingPathFor) {
  for (const bool presentAtFirst : {false, true}) {
    Pair pair;
    const auto tryDhcp = [&](bool trying) {
      pair.b.half(0, 1).netdev->setLinkLocal(trying ? Netdev::LinkLocal::kStablePrivacy : Netdev::LinkLocal::kNone);
    };
    for (Node* node : {&pair.a, &pair.b}) node->half(0, 1).netdev->setAddresses({});
    tryDhcp(presentAtFirst);
    const Flow& flow = pair.start(kTrickle);
    for (int attempt = 0; attempt < 8; attempt++) {
      tryDhcp(true);
      pair.world.runFor(45s);
      tryDhcp(false);
      pair.world.runFor(attempt % 4 == 3 ? 5min : 1s);
    }
    EXPECT_LE(flow.route().epoch, presentAtFirst ? 3 : 1) << pair.transcript();
    EXPECT_EQ(flow.route().rails.size(), 2);
    EXPECT_LE(pair.rank(0).log.alerts.size(), presentAtFirst ? 1 : 0) << pair.transcript();
    EXPECT_EQ(pair.alertsWith("check the cable"), 0) << pair.transcript();

    tryDhcp(true);
    pair.world.runFor(10min);
    for (const RouteInfo::Rail& rail : flow.route().rails) EXPECT_EQ(rail.gid.type, GidType::kRoceV2) << "it stayed";
    EXPECT_EQ(pair.finish(), "");
  }
}

TEST(Surroundings, LargePacketsThatPutAQpInErrorStepTheMtuDown) {
  for (const size_t node : {0, 1})
    for (const bool fromTheStart : {true, false}) {
      Pair pair("SubnetPerHalf", {"NCCL_SPARK_TCP_FALLBACK=never"});
      const auto limit = [&] {
        for (Half& half : pair.node(node).halves) half.setFaults({.largestPayload = 1500});
      };
      if (fromTheStart) limit();
      pair.addFlow(1, 0, kBursts);
      const Flow& flow = pair.start();
      limit();
      pair.world.runFor(10s);
      ASSERT_EQ(flow.route().rails.size(), 2) << pair.transcript();
      for (const RouteInfo::Rail& rail : flow.route().rails) EXPECT_EQ(rail.mtu, 1024) << pair.transcript();
      EXPECT_EQ(pair.finish(), "");
    }
}

TEST(Surroundings, ALongRoundTripIsNoFault) {
  for (const Duration roundTrip : {900ms, 1500ms})
    for (const bool controlLinkToo : {false, true}) {
      SCOPED_TRACE(testing::Message() << roundTrip.count() << " ns, " << controlLinkToo);
      Pair pair;
      for (Node* node : {&pair.a, &pair.b})
        for (Half& half : node->halves) half.setFaults({.delay = roundTrip / 2});
      if (controlLinkToo) pair.world.tcp.extraDelay = roundTrip / 2;
      const Flow& flow = pair.addFlow(0, 1, kTrickle);
      ASSERT_TRUE(pair.connect(30s)) << flow.sender.error << pair.transcript();
      pair.world.runFor(1min);
      EXPECT_EQ(flow.route().rails.size(), 2);
      EXPECT_EQ(pair.alertsWith("no acknowledgement"), 0) << pair.transcript();
      EXPECT_EQ(pair.finish(), "");
    }
}

TEST(Surroundings, HostsOfARingThatUseTcpKeepToItWhenACableIsPulled) {
  for (const bool sameEngines : {true, false}) {
    Cluster ring(layouts::named("RingOf4"), {"NCCL_SPARK_TCP_FALLBACK=auto"});
    ring.addFlow(0, 2, kTrickle);
    ASSERT_TRUE(ring.connect());
    if (!sameEngines) {
      ASSERT_EQ(ring.finish(), "");
      ring.flows.clear();
    }
    ring.node(0).port(0).setPlugged(false);
    ring.world.runFor(1s);
    const Flow& later = ring.addFlow(0, 2, kTrickle);
    ASSERT_TRUE(ring.connect()) << later.sender.error;
    EXPECT_EQ(ring.finish(), "");
  }
}

constexpr uint8_t kLosslessClass = 106;

Load inClass(int trafficClass) {
  Load load = kBursts;
  load.options.trafficClass = trafficClass;
  return load;
}

TEST(TrafficClass, AStallInOneMovesOnlyItsConnectionsAndAsFastAsAnyOther) {
  for (const size_t from : {0, 1}) {
    Pair pair;
    const Flow& usual = pair.start();
    Flow& lossless = pair.addFlow(from, 1 - from, inClass(kLosslessClass));
    ASSERT_TRUE(pair.connect());
    pair.a.half(0, 0).setFaults({.dropsClass = kLosslessClass});
    pair.world.runFor(5s);
    EXPECT_LT(lossless.takeLongestStall(), 2s) << pair.transcript();
    EXPECT_EQ(lossless.route().rails.size(), 1);
    EXPECT_EQ(usual.route().epoch, 1);
    EXPECT_GE(pair.alertsWith("in traffic class 106"), 2) << pair.transcript();
    pair.a.half(0, 0).setFaults({});
    EXPECT_TRUE(pair.awaitRails(lossless, 2, 5s));
    EXPECT_EQ(pair.finish(), "");
  }
}

TEST(TrafficClass, ThatIsDroppedIsNotTakenForLossAndIsForgottenWithItsLastConnection) {
  Pair pair;
  pair.start({.bytes = 4096, .window = 4, .pause = 100ms, .slowestPoll = 20ms});
  Flow& dropped = pair.addFlow(0, 1, inClass(kLosslessClass));
  ASSERT_TRUE(pair.connect());
  for (Half& half : pair.a.halves) half.setFaults({.dropsClass = kLosslessClass});
  pair.world.runFor(6s);
  dropped.hold = true;
  pair.world.runFor(2min);
  EXPECT_EQ(pair.alertsWith("losing packets"), 0) << pair.transcript();

  dropped.close(dropped.sender);
  dropped.close(dropped.receiver);
  pair.world.runFor(10s);
  const size_t alerts = pair.alerts();
  const uint64_t qps = pair.rank(0).process.nic.counts.qpsCreated;
  pair.world.runFor(11min);
  EXPECT_EQ(pair.rank(0).process.nic.counts.qpsCreated, qps);
  EXPECT_EQ(pair.alerts(), alerts) << pair.transcript();
  EXPECT_FALSE(pair.rank(0).status().peers.at(0).onTcp);
  EXPECT_EQ(pair.abort(), "");
}

TEST(TrafficClass, IsTheOneThatIsProbed) {
  Pair pair;
  for (Half& half : pair.a.halves) half.setFaults({.dropsClass = 0});
  EXPECT_EQ(pair.start(inClass(kLosslessClass)).route().rails.size(), 2);
  EXPECT_EQ(pair.alerts(), 0) << pair.transcript();
  EXPECT_EQ(pair.finish(), "");
}

TEST(TrafficClass, OnlySoManyMayBeUsedWithOnePeer) {
  Pair pair;
  for (int trafficClass = 0; trafficClass < 16; trafficClass++) {
    pair.addFlow(0, 1, inClass(trafficClass)).hold = true;
    ASSERT_TRUE(pair.connect());
  }
  const Flow& oneMore = pair.addFlow(0, 1, inClass(16));
  pair.world.runFor(1s);
  EXPECT_NE(oneMore.sender.error.find("more than 16 traffic classes"), std::string::npos) << oneMore.sender.error;
  EXPECT_EQ(pair.abort(), "");
}

}  // namespace
}  // namespace spark::fabric
