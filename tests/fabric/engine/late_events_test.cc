// Linux reports a change of carrier up to a second late, and does not report one that is undone within that time.
#include <gtest/gtest.h>

#include "tests/fabric/engine/harness/pair.h"

namespace spark::fabric {
namespace {

constexpr Load kSteadyTrickle{.bytes = 1024, .window = 1, .pause = 10ms, .slowestPoll = 5ms};
constexpr Duration kPastStartUp = 12s;  // until then the host is scanned every second anyway

// The flow is on the cable of node 0's port 0.
Flow& startOnFirstCable(Pair& pair) {
  pair.world.timing.carrierEvent = 1s;
  Load load = kSteadyTrickle;
  load.options.preferredHalf = pair.a.half(0, 0).describe().key();
  Flow& flow = pair.start(load);
  pair.world.runFor(kPastStartUp);
  flow.takeLongestStall();
  return flow;
}

TEST(LateEvents, APulledCableIsFoundBeforeItsEvent) {
  for (const char* layout : {"SubnetPerHalf", "TwoCables", "TwoCablesCrossed"})
    for (const Duration phase : {0ms, 30ms, 60ms, 90ms}) {
      SCOPED_TRACE(testing::Message() << layout << ", " << phase.count() << " ns later");
      Pair pair(layout);
      Flow& flow = startOnFirstCable(pair);
      pair.world.runFor(phase);
      pair.a.port(0).pullCable();
      pair.world.runFor(3s);
      EXPECT_LT(flow.takeLongestStall(), 500ms) << pair.transcript();
      EXPECT_GE(pair.alertsWith("the link went down"), 2) << pair.transcript();
      EXPECT_EQ(pair.finish(), "");
    }
}

TEST(LateEvents, APulledCableIsFoundAsSoonIfItsProbesWereSlow) {
  for (const Duration delay : {70ms, 140ms, 280ms}) {
    Pair pair;
    for (Half& half : pair.b.halves) half.setFaults({.delay = delay});
    pair.world.after(5s, [&] {
      for (Half& half : pair.b.halves) half.setFaults({});
    });
    Flow& flow = startOnFirstCable(pair);
    pair.a.port(0).pullCable();
    pair.world.runFor(3s);
    EXPECT_LT(flow.takeLongestStall(), 500ms) << delay.count() << " ns\n" << pair.transcript();
    EXPECT_EQ(pair.finish(), "");
  }
}

TEST(LateEvents, APulledCableOfARingIsFoundBeforeItsEvent) {
  for (const char* layout : {"Triangle", "RingOf4"}) {
    SCOPED_TRACE(layout);
    Pair ring(layout);
    for (size_t rank = 1; rank < ring.ranks.size(); rank++)
      ring.addFlow(rank, (rank + 1) % ring.ranks.size(), {.messages = 0, .bytes = 64});
    Flow& flow = startOnFirstCable(ring);
    ring.half(flow.route().rails.at(0).local).port.pullCable();
    ring.world.runFor(5s);
    EXPECT_LT(flow.takeLongestStall(), 500ms) << ring.transcript();
    EXPECT_GT(flow.route().middles, 0) << ring.transcript();
    EXPECT_EQ(ring.finish(), "");
  }
}

TEST(LateEvents, ACableThatReturnsWithNoEventIsUsedAgainAtOnce) {
  for (const char* layout : {"SubnetPerHalf", "TwoCables"})
    for (const char* setting : {"NCCL_SPARK_TCP_FALLBACK=never", "NCCL_SPARK_TCP_FALLBACK=auto"})
      for (const Duration flap : {450ms, 700ms, 990ms}) {
        SCOPED_TRACE(testing::Message() << layout << ", " << setting << ", " << flap.count() << " ns");
        Pair pair(layout, {setting});
        Flow& flow = startOnFirstCable(pair);
        pair.a.port(0).pullCable();
        pair.world.runFor(flap);
        pair.a.port(0).setPlugged(true);
        pair.world.runFor(400ms);
        EXPECT_GT(flow.route().epoch, 1) << "it never saw the cable go";
        EXPECT_LT(flow.takeLongestStall(), flap + 300ms) << pair.transcript();
        ASSERT_EQ(flow.route().rails.size(), 2) << pair.transcript();
        for (const RouteInfo::Rail& rail : flow.route().rails) EXPECT_EQ(&pair.half(rail.local).port, &pair.a.port(0));
        EXPECT_EQ(pair.finish(), "");
      }
}

// A scan reads sysfs and asks the firmware.
size_t scansOfReceiverDuring(Pair& pair, Duration time) {
  size_t scans = 0;
  pair.rank(1).process.editSnapshot = [&](HostSnapshot&) { scans++; };
  pair.world.runFor(time);
  pair.rank(1).process.editSnapshot = nullptr;
  return scans;
}

TEST(LateEvents, AreNotLookedForWhileARankWaitsForItsPeer) {
  Pair pair;
  Flow& flow = startOnFirstCable(pair);
  flow.sender.idle = true;
  EXPECT_EQ(scansOfReceiverDuring(pair, 20s), 0);
  flow.sender.idle = false;
  EXPECT_EQ(pair.finish(), "");
}

TEST(LateEvents, AreLookedForAtMostOnceASecondOnPathsThatAnswerSlowly) {
  Pair pair;
  for (Half& half : pair.a.halves) half.setFaults({.delay = 150ms});
  Flow& flow = startOnFirstCable(pair);
  flow.sender.idle = true;
  const size_t scans = scansOfReceiverDuring(pair, 20s);
  EXPECT_GE(scans, 15);
  EXPECT_LE(scans, 20);
  flow.sender.idle = false;
  EXPECT_EQ(pair.finish(), "");
}

TEST(LateEvents, APortThatStaysDownIsNotScannedOftenForLong) {
  for (const Duration late : {0s, 1s}) {
    Pair pair;
    startOnFirstCable(pair);
    pair.world.timing.carrierEvent = late;
    pair.a.port(0).pullCable();
    pair.world.runFor(2 * late);
    EXPECT_LE(scansOfReceiverDuring(pair, 2s), 2) << late.count() << " ns";
    EXPECT_EQ(pair.finish(), "");
  }
}

TEST(LateEvents, AreAwaitedAgainAfterAnAnnouncedLossHasEnded) {
  for (const bool devicesVanish : {false, true}) {
    SCOPED_TRACE(devicesVanish);
    Pair pair;
    const Flow& flow = startOnFirstCable(pair);
    const auto setPresent = [&](bool present) {
      for (Node* node : {&pair.a, &pair.b}) node->setDevicesPresent(present || !devicesVanish);
    };
    pair.a.port(0).pullCable();
    pair.world.runFor(2s);
    setPresent(false);
    pair.world.runFor(2s);
    pair.world.timing.carrierEvent = 0s;
    pair.a.port(0).setPlugged(true);
    setPresent(true);
    pair.world.runFor(kPastStartUp + 2s);

    pair.world.timing.carrierEvent = 1s;
    pair.a.port(0).pullCable();
    pair.world.runFor(700ms);
    ASSERT_TRUE(flow.route().tcp) << pair.transcript();
    pair.a.port(0).setPlugged(true);
    EXPECT_TRUE(pair.awaitRails(flow, 2, 400ms)) << pair.transcript();
    EXPECT_EQ(pair.finish(), "");
  }
}

}  // namespace
}  // namespace spark::fabric
