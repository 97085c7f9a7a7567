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

TEST(LateEvents, ACableThatReturnsWithNoEventIsUsedAgain) {
  for (const char* layout : {"SubnetPerHalf", "TwoCables"}) {
    SCOPED_TRACE(layout);
    Pair pair(layout);
    const Flow& flow = startOnFirstCable(pair);
    pair.a.port(0).pullCable();
    pair.world.runFor(900ms);
    ASSERT_GT(flow.route().epoch, 1) << "it has left the cable";
    pair.a.port(0).setPlugged(true);
    pair.world.runFor(5s);
    ASSERT_EQ(flow.route().rails.size(), 2) << pair.transcript();
    for (const RouteInfo::Rail& rail : flow.route().rails) EXPECT_EQ(&pair.half(rail.local).port, &pair.a.port(0));
    EXPECT_EQ(pair.finish(), "");
  }
}

// A scan reads sysfs and asks the firmware, and a rank may wait for its peer for hours.
TEST(LateEvents, AreLookedForOnlyWhenTheNicIsSilentAndThenOnce) {
  size_t scans = 0;
  Pair pair;
  Flow& flow = startOnFirstCable(pair);
  pair.rank(1).process.editSnapshot = [&](HostSnapshot&) { scans++; };
  flow.sender.idle = true;
  pair.world.runFor(10s);
  EXPECT_EQ(scans, 0);

  pair.a.half(0, 1).setFaults({.dropIncoming = true});
  pair.world.runFor(900ms);
  EXPECT_EQ(scans, 1);
  flow.sender.idle = false;
  EXPECT_EQ(pair.finish(), "");
}

}  // namespace
}  // namespace spark::fabric
