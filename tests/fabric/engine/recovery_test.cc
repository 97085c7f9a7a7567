// Each kind of link fault, under load and while idle. Times are on the simulator's clock.
#include <gtest/gtest.h>

#include <algorithm>

#include "tests/fabric/engine/harness/pair.h"

namespace spark::fabric {
namespace {

struct Fault {
  const char* name;
  Duration longestStall;
  size_t railsMeanwhile;  // 0 for TCP
  const char* evidence;   // against the first half
  void (*set)(Node& node, bool on);
};

void setFaults(Node& node, bool on, const Faults& faults) { node.half(0, 0).setFaults(on ? faults : Faults{}); }

void setAddresses(Node& node, bool on, const char* meanwhile) {
  const std::string usual = "192.168.100." + std::to_string(10 + node.index) + "/24";
  if (on) node.half(0, 0).netdev->setAddresses({});
  if (!on || meanwhile != nullptr) node.half(0, 0).netdev->setAddresses({on && *meanwhile != 0 ? meanwhile : usual});
}

constexpr const char* kSilence = "no acknowledgement for 1 s";
constexpr const char* kAddressLost = "was removed or moved to another GID index";

const std::vector<Fault> kFaults{
    {"HalfDown", 1s, 1, "went down", [](Node& node, bool on) { node.half(0, 0).setUp(!on); }},
    {"QpsFail", 1s, 2, "raised an error event for a queue",
     [](Node& node, bool on) { node.half(0, 0).failQps(on ? 1000 : 0); }},
    {"DropsBothWays", 2s, 1, kSilence,
     [](Node& node, bool on) { setFaults(node, on, {.dropOutgoing = true, .dropIncoming = true}); }},
    {"DropsOutgoing", 2s, 1, kSilence, [](Node& node, bool on) { setFaults(node, on, {.dropOutgoing = true}); }},
    {"DropsIncoming", 2s, 1, kSilence, [](Node& node, bool on) { setFaults(node, on, {.dropIncoming = true}); }},
    {"AddressRemoved", 3s, 2, kAddressLost, [](Node& node, bool on) { setAddresses(node, on, nullptr); }},
    {"AddressMovesIndex", 3s, 2, kAddressLost, [](Node& node, bool on) { on ? setAddresses(node, on, "") : void(); }},
    {"AddressChanges", 3s, 2, kAddressLost, [](Node& node, bool on) { setAddresses(node, on, "192.168.100.77/24"); }},
    {"CablePulled", 5s, 0, "went down", [](Node& node, bool on) { node.port(0).setPlugged(!on); }},
    {"DevicesVanish", 5s, 0, "disappeared or reported a fatal error",
     [](Node& node, bool on) { node.setDevicesPresent(!on); }},
    {"WireLosesJumboFrames", 6s, 2, kSilence,
     [](Node& node, bool on) { node.port(0).segment->mtu = on ? 1500 : 9216; }},
};

// One warning names the half and its host, gives the evidence, and says what carries the job now.
bool explains(const RecordingLog& log, const Fault& fault, const Node& node) {
  // Either end may be the first to miss an acknowledgement.
  const std::string host = fault.evidence == kSilence ? "spark-" : node.name + ": ";
  const std::string route = fault.railsMeanwhile == 0 ? "Traffic now uses TCP to " : "Traffic now uses roce";
  return std::any_of(log.alerts.begin(), log.alerts.end(), [&](const RecordingLog::Line& line) {
    const size_t evidence = line.text.find(fault.evidence, line.text.find("rocep1s0f0 of " + host));
    return line.text.find(route, evidence) != std::string::npos;
  });
}

struct Case {
  const Fault* fault;
  bool idle;
};

class LinkFault : public testing::TestWithParam<Case> {};

TEST_P(LinkFault, StallsBrieflyLosesNothingAndRejoins) {
  const auto [fault, idle] = GetParam();
  // On the sender and on the receiver; then with the user's interface for sockets being the half that fails.
  for (const uint64_t variant : {0, 1, 2, 3}) {
    SCOPED_TRACE(variant);
    Pair pair("SubnetPerHalf", {variant >= 2 ? "NCCL_SOCKET_IFNAME=enp1s0f0np0" : "NCCL_SOCKET_IFNAME="}, variant + 1);
    Flow& flow = pair.start();
    Node& node = pair.node(variant % 2);
    if (idle) {
      flow.sender.idle = flow.receiver.idle = true;
      pair.world.runFor(1s);
    }
    fault->set(node, true);
    if (idle) {
      pair.world.runFor(500ms);
      flow.sender.idle = flow.receiver.idle = false;
      flow.takeLongestStall();
    }
    pair.world.runFor(fault->longestStall + 2s);
    EXPECT_LT(flow.takeLongestStall(), fault->longestStall) << pair.transcript();
    EXPECT_EQ(flow.route().rails.size(), fault->railsMeanwhile) << pair.transcript();
    EXPECT_GT(flow.route().epoch, 1);
    EXPECT_TRUE(explains(pair.rank(node.index).log, *fault, node)) << pair.transcript();
    EXPECT_GE(pair.rank(1 - node.index).log.alertsWith("rocep1s0f0 of spark-"), 1) << pair.transcript();
    EXPECT_LE(pair.rank(0).log.alerts.size(), 4) << pair.transcript();

    fault->set(node, false);
    EXPECT_TRUE(pair.awaitRails(flow, 2, 5s)) << pair.transcript();
    pair.world.runFor(4s);
    // Nothing announces that a wire passes large packets again, so a path that has stepped down stays as it is.
    for (const RouteInfo::Rail& rail : flow.route().rails)
      EXPECT_TRUE(rail.gid.address.isV4() || rail.mtu < 4096) << "it is back on the best address\n"
                                                              << pair.transcript();
    EXPECT_EQ(pair.finish(), "");
  }
}

std::vector<Case> everyCase() {
  std::vector<Case> cases;
  for (const Fault& fault : kFaults) cases.insert(cases.end(), {{&fault, false}, {&fault, true}});
  return cases;
}

INSTANTIATE_TEST_SUITE_P(Table, LinkFault, testing::ValuesIn(everyCase()), [](const auto& row) {
  return std::string(row.param.fault->name) + (row.param.idle ? "WhileIdle" : "UnderLoad");
});

TEST(Recovery, DoesNotMoveToASparePathThroughTheSameDeadHalf) {
  Pair pair("NoAddresses");
  // Slow answers let every wave of probes start, which proves the crossed paths too.
  for (Half& half : pair.b.halves) half.setFaults({.delay = 50ms});
  Flow& flow = pair.start();
  for (Half& half : pair.b.halves) half.setFaults({});
  pair.world.runFor(3s);
  ASSERT_EQ(pair.rank(0).process.nic.live().qps, 4 + 2) << "four paths and two rails";
  flow.takeLongestStall();

  pair.b.half(0, 1).setFaults({.dropOutgoing = true, .dropIncoming = true});
  pair.world.runFor(5s);
  EXPECT_LT(flow.takeLongestStall(), 2s) << pair.transcript();
  EXPECT_EQ(pair.finish(), "");
}

TEST(Recovery, NeedsNoCallsFromNccl) {
  Pair pair;
  Flow& flow = pair.start();
  flow.sender.idle = flow.receiver.idle = true;
  pair.b.half(0, 1).setUp(false);
  EXPECT_TRUE(pair.awaitRails(flow, 1, 1s));
  pair.b.half(0, 1).setUp(true);
  EXPECT_TRUE(pair.awaitRails(flow, 2, 5s));
  flow.sender.idle = flow.receiver.idle = false;
  EXPECT_EQ(pair.finish(), "");
}

TEST(Recovery, APulledCableMovesTrafficToTheOtherPort) {
  Pair pair("TwoCables", {"NCCL_SPARK_TCP_FALLBACK=never"});
  Load load = kBursts;
  load.options.preferredHalf = pair.a.half(0, 0).describe().key();
  Flow& flow = pair.start(load);
  for (const size_t port : {1, 0}) {
    pair.a.port(0).setPlugged(port == 0);
    pair.world.runFor(5s);
    ASSERT_EQ(flow.route().rails.size(), 2);
    for (const RouteInfo::Rail& rail : flow.route().rails) EXPECT_EQ(&pair.half(rail.local).port, &pair.a.port(port));
  }
  EXPECT_LT(flow.takeLongestStall(), 1s);
  EXPECT_EQ(pair.finish(), "");
}

TEST(Recovery, AFlapDuringTheFirstContactIsWaitedOut) {
  Pair pair;
  pair.a.port(0).setPlugged(false);
  pair.world.after(5s, [&] { pair.a.port(0).setPlugged(true); });
  EXPECT_EQ(pair.start().route().rails.size(), 2);
  EXPECT_EQ(pair.finish(), "");
}

TEST(Recovery, ACommunicatorMadeDuringAFaultRecoversLikeTheOneBefore) {
  Pair pair;
  pair.start();
  ASSERT_EQ(pair.finish(), "");
  pair.flows.clear();
  pair.a.port(0).setPlugged(false);
  const Flow& flow = pair.start();
  EXPECT_TRUE(flow.route().tcp);
  pair.world.runFor(1s);
  EXPECT_EQ(pair.alertsWith("Traffic now uses TCP"), 2) << pair.transcript();
  pair.a.port(0).setPlugged(true);
  EXPECT_TRUE(pair.awaitRails(flow, 2, 5s));
  EXPECT_EQ(pair.finish(), "");
}

TEST(Recovery, TheLogDoesNotClaimTcpUntilItWorks) {
  Pair pair;
  pair.start();
  for (Netdev* netdev : {&pair.a.management(), &pair.a.wifi()}) netdev->setUp(false);
  pair.a.port(0).setPlugged(false);
  pair.world.runFor(10s);
  EXPECT_EQ(pair.alertsWith("now uses TCP"), 0) << pair.transcript();
  EXPECT_GE(pair.alertsWith("has stopped, and waits up to"), 2);
  EXPECT_EQ(pair.abort(), "");
}

TEST(Recovery, QpsThatKeepFailingAtTheReceiverAreBlamedOnTheirOwnHalf) {
  Pair pair;
  Flow& flow = pair.start(kTrickle);
  flow.sender.idle = flow.receiver.idle = true;
  const RouteInfo before = flow.route();
  Half& failing = pair.half(before.rails[1].remote);
  const uint32_t probeQp = failing.qps.begin()->first;
  for (int time = 0; time < 3; time++) {
    pair.world.runFor(1s);
    for (const QpInfo& qp : pair.rank(1).process.nic.qps())
      if (qp.half == &failing && qp.number != probeQp) failing.failQp(qp.number);
  }
  pair.world.runFor(1s);
  EXPECT_EQ(pair.rank(0).log.alertsWith(failing.name() + " of spark-0"), 1) << pair.transcript();
  EXPECT_EQ(pair.alertsWith(pair.half(before.rails[0].local).name() + " of "), 0) << pair.transcript();
  EXPECT_EQ(pair.abort(), "");
}

TEST(Recovery, APortThatComesUpLaterIsUsed) {
  Pair cable("SubnetPerHalf", {"NCCL_SPARK_TCP_FALLBACK=always"});
  Pair devices("SubnetPerHalf", {"NCCL_SPARK_TCP_FALLBACK=always"});
  cable.a.port(0).setPlugged(false);
  devices.a.setDevicesPresent(false);
  for (Pair* pair : {&cable, &devices}) {
    const Flow& flow = pair->start(kTrickle);
    pair->world.runFor(10min);
    EXPECT_TRUE(flow.route().tcp);
    pair->a.port(0).setPlugged(true);
    pair->a.setDevicesPresent(true);
    EXPECT_TRUE(pair->awaitRails(flow, 2, 5s)) << pair->transcript();
    EXPECT_EQ(pair->finish(), "");
  }
}

TEST(Recovery, AHalfThatWasSilentFromTheStartJoinsWhenMended) {
  Pair pair;
  pair.b.half(0, 1).setFaults({.dropIncoming = true});
  const Flow& flow = pair.start(kTrickle);
  pair.world.runFor(10min);
  EXPECT_EQ(flow.route().rails.size(), 1);
  pair.b.half(0, 1).setFaults({});
  EXPECT_TRUE(pair.awaitRails(flow, 2, 5s)) << pair.transcript();
  EXPECT_EQ(pair.finish(), "");
}

TEST(Recovery, APathRejoinsAnyNumberOfTimesWithOneLineForEachChange) {
  Pair pair;
  const Flow& flow = pair.start(kTrickle);
  pair.world.runFor(5s);
  const size_t qps = pair.rank(0).process.nic.live().qps;
  constexpr size_t kTimes = 30;
  for (size_t time = 0; time < kTimes; time++)
    for (const bool up : {false, true}) {
      pair.b.half(0, 1).setUp(up);
      ASSERT_TRUE(pair.awaitRails(flow, up ? 2 : 1, 5s)) << pair.transcript();
      pair.world.runFor(30s);
    }
  for (const size_t rank : {0, 1}) EXPECT_EQ(pair.rank(rank).log.alerts.size(), 2 * kTimes) << pair.transcript();
  EXPECT_LE(pair.rank(0).process.nic.live().qps, qps + 2) << "only standby paths may be added";
  EXPECT_EQ(pair.finish(), "");
}

TEST(Recovery, AFlappingPathIsHeldBackAndCannotFloodTheLog) {
  Pair pair;
  const Flow& flow = pair.start(kTrickle);
  for (int flap = 0; flap < 600; flap++) {
    pair.b.half(0, 1).setUp(flap % 2 == 1);
    pair.world.runFor(500ms);
  }
  EXPECT_LT(flow.route().epoch, 30) << pair.transcript();
  EXPECT_GE(pair.alertsWith("again, so it will not be used for"), 1);
  EXPECT_LE(pair.rank(0).log.alerts.size(), 30);
  EXPECT_TRUE(pair.awaitRails(flow, 2, 3min));
  EXPECT_EQ(pair.finish(), "");
}

TEST(Recovery, ASlowFlapCannotFloodTheLogEitherAndTheLastLineIsTrue) {
  Pair pair;
  pair.start(kTrickle);
  for (int flap = 0; flap < 200; flap++) {
    pair.world.runFor(4s);
    pair.b.half(0, 1).setUp(flap % 2 == 1);
  }
  pair.world.runFor(1min);
  const std::vector<RecordingLog::Line>& alerts = pair.rank(0).log.alerts;
  EXPECT_LE(alerts.size(), 50);
  EXPECT_NE(alerts.back().text.find(" and roce"), std::string::npos) << alerts.back().text;
  EXPECT_EQ(pair.finish(), "");
}

TEST(Recovery, AFaultIsReportedEvenIfTheJobEndsAtOnce) {
  Pair pair;
  pair.start();
  pair.b.half(0, 1).setUp(false);
  pair.world.runFor(10ms);
  EXPECT_EQ(pair.abort(), "");
  for (const Rank& rank : pair.ranks) EXPECT_EQ(rank.log.alertsWith("went down"), 1) << pair.transcript();
}

TEST(Recovery, ADegradedStateIsRepeatedEveryTenMinutes) {
  Pair pair;
  pair.start(kTrickle);
  pair.b.half(0, 1).setUp(false);
  pair.world.runFor(35min);
  EXPECT_EQ(pair.rank(0).log.alertsWith("still degraded"), 3);
  EXPECT_EQ(pair.rank(0).log.alerts.size(), 4) << pair.transcript();
  EXPECT_EQ(pair.finish(), "");
}

TEST(Recovery, WithNoPathItWaitsForTheTimeoutAndNoLonger) {
  Pair pair("SubnetPerHalf", {"NCCL_SPARK_TCP_FALLBACK=never", "NCCL_SPARK_RECOVERY_TIMEOUT=20"});
  const Flow& flow = pair.start();
  pair.a.port(0).setPlugged(false);
  pair.world.runFor(17s);
  pair.a.port(0).setPlugged(true);
  EXPECT_TRUE(
      pair.world.runUntil([&, before = flow.receiver.finished] { return flow.receiver.finished > before + 16; }, 5s));

  pair.a.port(0).setPlugged(false);
  const Time pulled = pair.world.now();
  ASSERT_TRUE(pair.run(1min));
  for (const Flow::Side* side : {&flow.sender, &flow.receiver}) {
    EXPECT_NEAR((side->errorAt - pulled) / 1.0s, 20, 1);
    EXPECT_NE(side->error.find("no path between spark-0 and spark-1"), std::string::npos) << side->error;
  }
  EXPECT_EQ(pair.abort(), "");
}

TEST(Recovery, AStripeThatIsAcknowledgedAndLostIsAnErrorNeverWrongData) {
  Pair pair;
  const Flow& flow = pair.start({.bytes = 1024, .window = 1, .pause = 10ms, .slowestPoll = 2us});
  pair.half(flow.route().rails[0].remote).setFaults({.loseAcknowledged = Faults::Loss::kThenQpError});
  ASSERT_TRUE(pair.run(1s));
  EXPECT_NE(flow.sender.error.find("and then lost it"), std::string::npos) << flow.sender.error;
  EXPECT_EQ(flow.receiver.error, flow.sender.error);
  EXPECT_EQ(pair.abort(), "");
}

TEST(Recovery, WaitsForCompletionsThatShowLongAfterTheirAcknowledgement) {
  Pair pair;
  const Flow& flow = pair.start({.bytes = 64, .window = kMaxRequests, .slowestPoll = 100us});
  pair.world.timing = {.stallChance = 0.3, .stall = 20ms};
  for (int change = 0; change < 20; change++) {
    pair.b.half(0, 1).setUp(change % 2 == 1);
    pair.world.runFor(change % 2 == 1 ? 3500ms : 500ms);
  }
  EXPECT_GT(flow.route().epoch, 15);
  EXPECT_EQ(pair.finish(), "");
}

TEST(Findings, NameHeavyLoss) {
  Pair pair;
  pair.start();
  pair.b.half(0, 1).setFaults({.loss = 0.75});
  pair.world.runFor(15s);
  EXPECT_EQ(pair.rank(1).log.alertsWith("roceP2p1s0f0 is losing"), 1) << pair.transcript();
  EXPECT_EQ(pair.finish(), "");
}

TEST(Findings, NameAHalfAtAnEighthOfItsSpeedWithCleanCounters) {
  Pair pair;
  const Flow& flow = pair.start();
  pair.b.half(0, 1).setFaults({.speed = 0.125});
  pair.world.runFor(15s);
  ASSERT_EQ(pair.alerts(), 1) << pair.transcript();
  EXPECT_EQ(pair.alertsWith("over roceP2p1s0f0"), 1) << pair.transcript();
  EXPECT_EQ(flow.route().epoch, 1);
  EXPECT_EQ(pair.finish(), "");
}

TEST(Findings, NameASlowHalfEvenWhereItsBacklogTakesSecondsToLeave) {
  constexpr double kSixteenMegabits = 16.0 / 111700;
  Pair pair;
  pair.world.timing.firstRetry = 1h;  // as in the lab, whose links are this slow
  for (Half& half : pair.a.halves) half.setFaults({.speed = kSixteenMegabits});
  pair.start({.slowestPoll = 10ms});
  pair.a.half(0, 1).setFaults({.speed = kSixteenMegabits / 8});
  pair.world.runFor(2min);
  EXPECT_EQ(pair.alertsWith("over roceP2p1s0f0"), 1) << pair.transcript();
  EXPECT_EQ(pair.alertsWith("losing packets"), 0) << pair.transcript();
  EXPECT_EQ(pair.finish(), "");
}

TEST(Findings, ABriefSlownessIsForgotten) {
  Pair pair;
  Flow& burst = pair.start({.slowestPoll = 20us});
  pair.b.half(0, 1).setFaults({.speed = 0.125});
  pair.world.runFor(20ms);
  pair.b.half(0, 1).setFaults({});
  burst.finish();
  pair.start({.bytes = 1 << 20, .window = 1, .pause = 200ms, .slowestPoll = 5ms});
  pair.world.runFor(5s);
  for (Half& half : pair.a.halves) half.traffic = {};
  pair.world.runFor(2s);
  EXPECT_EQ(pair.a.half(0, 0).traffic.bytesSent >> 18, pair.a.half(0, 1).traffic.bytesSent >> 18);
  EXPECT_EQ(pair.alerts(), 0) << pair.transcript();
  EXPECT_EQ(pair.finish(), "");
}

TEST(Findings, AHealthyBusyJobHasNoneEvenWhenUnrelatedThingsChange) {
  Pair pair;
  pair.world.timing.stallChance = 0.05;
  for (const size_t from : {0, 0, 1}) pair.addFlow(from, 1 - from, {.varySizes = true, .pause = 100ms});
  ASSERT_TRUE(pair.connect());
  for (int second = 0; second < 8; second++) {
    pair.a.half(0, 0).netdev->addAddress("10.9.9.1/24");
    pair.b.half(1, 0).setUp(second % 2 == 0);
    pair.world.runFor(500ms);
    pair.a.half(0, 0).netdev->removeAddress("10.9.9.1/24");
    pair.world.runFor(500ms);
  }
  EXPECT_EQ(pair.alerts(), 0) << pair.transcript();
  for (const Flow& flow : pair.flows) EXPECT_EQ(flow.route().epoch, 1);
  for (const Rank& rank : pair.ranks) EXPECT_EQ(rank.log.infosWith("peer "), 1) << pair.transcript();
  EXPECT_EQ(pair.finish(), "");
}

}  // namespace
}  // namespace spark::fabric
