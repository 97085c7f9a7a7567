// Ranks that share no cable, and the ranks between them.
#include <gtest/gtest.h>

#include "tests/fabric/engine/harness/pair.h"
#include "transport/relay/forwarder.h"
#include "transport/status/status_format.h"

namespace spark::fabric {
namespace {

constexpr const char* kNeverTcp = "NCCL_SPARK_TCP_FALLBACK=never";
constexpr Load kSteady{.bytes = 64 << 10, .varySizes = true, .window = 4, .pause = 100ms, .slowestPoll = 5ms};

// A job whose ranks are joined as NCCL's ring joins them, in the order given.
class RingJob : public Cluster {
 public:
  RingJob(const std::string& layout, const std::vector<size_t>& order, const std::vector<std::string>& environment = {},
          const Load& load = kSteady, uint64_t seed = 1)
      : Cluster(layouts::named(layout), environment, seed) {
    for (size_t at = 0; at < order.size(); at++) addFlow(order[at], order[(at + 1) % order.size()], load);
    if (!connect()) throw std::runtime_error("the job did not connect\n" + transcript());
    world.runFor(1s);
    for (Flow& flow : flows) flow.takeLongestStall();
  }

  uint64_t tcpPayload() {
    uint64_t bytes = 0;
    for (Rank& each : ranks)
      for (const PeerStatus& peer : each.status().peers)
        for (const Carried& carried : peer.carried) bytes += carried.half == kByTcp ? carried.sent : 0;
    return bytes;
  }

  uint64_t forwardedBy(size_t index) {
    uint64_t bytes = 0;
    for (const Forwarded& each : decodeStatus(encodeStatus(rank(index).status())).forwarded) bytes += each.bytes;
    return bytes;
  }

  // Of the ranks 1 and 3, the one that relays from 0 to 2.
  size_t middleOfDiagonal() { return rank(0).status().peers.at(peerIndex(0, 2)).relays.at(0) == node(1).name ? 1 : 3; }

  size_t peerIndex(size_t of, size_t peer) {
    const std::vector<PeerStatus> peers = rank(of).status().peers;
    return std::ranges::find(peers, node(peer).name, [](const PeerStatus& each) { return each.host.name; }) -
           peers.begin();
  }

  void closeAllOf(size_t index) {
    for (Flow& flow : flows)
      for (Flow::Side* side : {&flow.sender, &flow.receiver})
        if (&side->rank == &rank(index)) flow.close(*side);
  }
};

// A ring of four in which every rank runs, and only the diagonal from 0 to 2 carries anything.
class DiagonalJob : public RingJob {
 public:
  explicit DiagonalJob(const Load& load = kSteady, const std::vector<std::string>& environment = {}, uint64_t seed = 1)
      : RingJob("RingOf4", {0, 1, 2, 3}, environment, {.messages = 0, .bytes = 64}, seed), flow(addFlow(0, 2, load)) {
    if (!connect()) throw std::runtime_error("the diagonal did not connect\n" + transcript());
    world.runFor(1s);
    flow.takeLongestStall();
  }

  Flow& flow;
};

TEST(Relay, JoinsRanksInAnyOrderWithNoWarningAndNoTcp) {
  const std::vector<std::pair<const char*, std::vector<size_t>>> jobs{
      {"RingOf4", {0, 2, 1, 3}}, {"RingOf4", {0, 1, 3, 2}},    {"LineOf4", {0, 1, 2, 3}},
      {"LineOf4", {1, 3, 0, 2}}, {"RingOf5", {0, 2, 4, 1, 3}}, {"RingOf8", {0, 4, 1, 6, 2, 7, 5, 3}}};
  for (const auto& [layout, order] : jobs) {
    RingJob job(layout, order);
    const bool closed = layout[0] == 'R';
    for (const Flow& flow : job.flows) {
      const size_t apart =
          std::abs(static_cast<int>(flow.sender.rank.process.node.index - flow.receiver.rank.process.node.index));
      EXPECT_EQ(flow.route().middles + 1, closed ? std::min(apart, order.size() - apart) : apart) << job.transcript();
      EXPECT_GT(flow.receiver.finished, 0U);
    }
    EXPECT_EQ(job.tcpPayload(), 0U);
    EXPECT_EQ(job.finish(), "");
    EXPECT_EQ(job.alerts(), 0U) << job.transcript();
  }
}

TEST(Relay, UsesBothWaysRoundForNeighbouringChannels) {
  DiagonalJob job;
  job.addFlow(0, 2, kSteady);
  job.world.runFor(2s);
  for (const size_t middle : {1, 3}) EXPECT_GT(job.forwardedBy(middle), 0U);
  EXPECT_EQ(job.finish(), "");
}

TEST(Relay, CarriesEverySizeInAnyRoom) {
  for (const size_t bytes : {size_t{0}, size_t{kPieceBytes}, size_t{kPieceBytes} + 1, size_t{17} << 20})
    for (const bool varySizes : {false, true}) {
      DiagonalJob job({.messages = 3, .bytes = bytes, .varySizes = varySizes, .window = 2});
      ASSERT_TRUE(job.run());
      EXPECT_EQ(job.flow.route().middles, 1U);
      EXPECT_EQ(job.finish(), "");
    }
}

TEST(Relay, CarriesAMessageOfTheLargestSize) {
  DiagonalJob job({.messages = 1, .bytes = kMaxMessageBytes, .window = 1});
  ASSERT_TRUE(job.run());
  EXPECT_EQ(job.forwardedBy(job.middleOfDiagonal()), kMaxMessageBytes);
  EXPECT_EQ(job.finish(), "");
}

// Nodes 0 to 2 are on a switch. A cable leads from 0 to 3, and another from 1 to 4.
TEST(Relay, CrossesSwitchesAndCablesAlike) {
  Cluster job(layouts::named("SwitchWithSpurs"), {kNeverTcp});
  for (const auto& [from, to] : {std::pair{3, 0}, {0, 2}, {2, 1}, {1, 4}})
    job.addFlow(from, to, {.messages = 0, .bytes = 64});
  const Flow& far = job.addFlow(3, 4, {.messages = 8});
  const Flow& near = job.addFlow(2, 3, {.messages = 8});
  ASSERT_TRUE(job.run()) << job.transcript();
  EXPECT_EQ(far.route().middles, 2U);
  EXPECT_EQ(near.route().middles, 1U);
  EXPECT_EQ(job.finish(), "");
  EXPECT_EQ(job.alerts(), 0U) << job.transcript();
}

TEST(Relay, ARingOrATriangleThatLosesACableGoesTheOtherWayAndTakesItBack) {
  for (const auto& [layout, order] :
       {std::pair<const char*, std::vector<size_t>>{"Triangle", {0, 1, 2}}, {"RingOf4", {0, 1, 2, 3}}})
    for (const bool silently : {false, true}) {
      RingJob job(layout, order);
      Flow& flow = job.flows[0];
      const auto cut = [&](bool on) {
        if (!silently) return job.node(0).port(0).setPlugged(!on);
        for (const size_t side : {0, 1}) job.node(0).half(0, side).setFaults({.dropOutgoing = on, .dropIncoming = on});
      };
      cut(true);
      job.world.runFor(8s);
      EXPECT_EQ(flow.route().middles, order.size() - 2) << job.transcript();
      EXPECT_LT(flow.takeLongestStall(), silently ? 5s : 1s);
      EXPECT_EQ(job.tcpPayload(), 0U);
      EXPECT_GE(job.rank(0).log.alertsWith("Traffic now uses RDMA relayed through"), 1U) << job.transcript();

      cut(false);
      job.world.runFor(5s);
      EXPECT_EQ(flow.route().rails.size(), 2U) << job.transcript();
      EXPECT_EQ(job.rank(2).status().forwarded.at(0).bufferBytes, 0U);
      EXPECT_EQ(job.finish(), "");
    }
}

enum class Departure { kCloses, kIsKilled, kIsStopped };

void depart(RingJob& job, size_t middle, Departure how) {
  if (how == Departure::kCloses) job.closeAllOf(middle);
  if (how == Departure::kIsKilled) job.rank(middle).process.kill();
  if (how == Departure::kIsStopped) job.rank(middle).process.stop();
}

TEST(Relay, LosesNothingAndSaysNothingWhenAMiddleRankGoesAtAnyMoment) {
  for (const Departure how : {Departure::kCloses, Departure::kIsKilled, Departure::kIsStopped})
    for (uint64_t seed = 1; seed <= 6; seed++) {
      SCOPED_TRACE(testing::Message() << "departure " << static_cast<int>(how) << ", seed " << seed);
      DiagonalJob job(kSteady, {kNeverTcp}, seed);
      const size_t middle = job.middleOfDiagonal();
      const uint64_t before = job.flow.sender.posted;
      job.world.runUntil([&] { return job.flow.sender.posted > before; }, 1s);
      job.world.runFor((seed - 1) * 3us);
      depart(job, middle, how);
      job.world.runFor(6s);
      EXPECT_LT(job.flow.takeLongestStall(), how == Departure::kIsStopped ? 4s : 1s) << job.transcript();
      EXPECT_EQ(job.middleOfDiagonal(), 4 - middle);
      job.rank(middle).process.resume();
      job.world.runFor(2s);
      job.flow.finish();
      ASSERT_TRUE(job.world.runUntil([&] { return job.flow.finished(); }, 5s)) << job.flow.sender.error;
      EXPECT_EQ(job.alerts(), 0U) << job.transcript();
      EXPECT_EQ(job.abort(), "");
    }
}

TEST(Relay, GivesWayToTcpWhenNoMiddleIsLeftAndWarnsOnlyIfTheJobGoesOn) {
  DiagonalJob job;
  for (const size_t middle : {1, 3}) job.closeAllOf(middle);
  job.world.runFor(3s);
  EXPECT_TRUE(job.flow.route().tcp);
  EXPECT_EQ(job.alerts(), 0U) << job.transcript();
  job.world.runFor(5s);
  EXPECT_EQ(job.alertsWith("no rank of this job relays on the hosts between them"), 2U) << job.transcript();

  job.addFlow(1, 2, kTrickle);
  job.world.runFor(2s);
  EXPECT_EQ(job.flow.route().middles, 1U) << job.transcript();
  job.flow.finish();
  EXPECT_TRUE(job.world.runUntil([&] { return job.flow.finished(); }, 5s));
  EXPECT_EQ(job.abort(), "");
}

// As vLLM does, it tries its tensor-parallel groups before it makes the pipeline's.
TEST(Relay, TakesOverInSilenceWhenTheRanksInBetweenAreMetLater) {
  for (const char* layout : {"RingOf4", "LineOf4"}) {
    Cluster job(layouts::named(layout));
    const Flow& diagonal = job.addFlow(0, 2, kSteady);
    job.addFlow(1, 3, kSteady);
    job.world.runFor(6s);
    ASSERT_TRUE(diagonal.route().tcp);
    job.addFlow(0, 1, kSteady);
    job.addFlow(2, 3, kSteady);
    job.world.runFor(15s);
    EXPECT_EQ(diagonal.route().middles, 1U);
    EXPECT_EQ(job.finish(), "");
    EXPECT_EQ(job.alerts(), 0U) << job.transcript();
  }
}

TEST(Relay, TheEndsOfALineAloneAreToldThatNobodyRelays) {
  Cluster job(layouts::named("LineOf4"));
  const Flow& flow = job.addFlow(0, 3, kSteady);
  job.world.runFor(10s);
  EXPECT_NE(flow.sender.error.find("can relay only if this job has connected to ranks on them"), std::string::npos)
      << flow.sender.error;
  EXPECT_EQ(job.abort(), "");
}

TEST(Relay, DoesNotHideACableThatIsBrokenFromTheStart) {
  Cluster job(layouts::named("Triangle"));
  for (const size_t side : {0, 1}) job.node(0).half(0, side).setFaults({.dropOutgoing = true, .dropIncoming = true});
  for (const size_t from : {0, 1, 2}) job.addFlow(from, (from + 1) % 3, kSteady);
  job.world.runFor(15s);
  EXPECT_EQ(job.flows[0].route().middles, 1U);
  for (const size_t rank : {0, 1})
    EXPECT_EQ(job.rank(rank).log.alertsWith("share a subnet but have no direct RDMA path"), 1U) << job.transcript();
  EXPECT_EQ(job.finish(), "");
}

TEST(Relay, WithACableOutSaysThatTheMiddleHasGoneOnlyIfTheJobGoesOn) {
  RingJob job("RingOf4", {0, 1, 2, 3}, {}, {.messages = 0, .bytes = 64});
  job.node(0).port(0).setPlugged(false);
  job.world.runFor(5s);
  const size_t before = job.alerts();
  job.closeAllOf(2);
  job.world.runFor(20s);
  EXPECT_EQ(job.alerts(), before) << job.transcript();
  job.addFlow(0, 1, kSteady);
  job.world.runFor(7s);
  EXPECT_EQ(job.alertsWith("Traffic now uses TCP"), 2U) << job.transcript();
  EXPECT_EQ(job.abort(), "");
}

TEST(Relay, AStoppedMiddleWithNoOtherWayEndsInAnErrorThatSaysSo) {
  RingJob job("LineOf4", {0, 1}, {kNeverTcp, "NCCL_SPARK_RECOVERY_TIMEOUT=10"}, {.messages = 0, .bytes = 64});
  const Flow& flow = job.addFlow(0, 2, kSteady);
  ASSERT_TRUE(job.connect());
  job.rank(1).process.stop();
  job.world.runFor(15s);
  for (const std::string& error : {flow.sender.error, flow.receiver.error})
    EXPECT_NE(error.find("that the ranks which relayed still run"), std::string::npos) << error;
  job.rank(1).process.resume();
  EXPECT_EQ(job.abort(), "");
}

// Node 3 reaches both 1 and 2 through 0.
TEST(Relay, ASlowReceiverHoldsUpOnlyItsOwnConnection) {
  RingJob job("SwitchWithSpurs", {3, 0}, {}, {.messages = 0, .bytes = 64});
  // More pieces than a receiver posts at once, so that the rest wait in the middle host.
  Flow& slow = job.addFlow(3, 2, {.messages = 1, .bytes = 2 * kMaxRequests * kPieceBytes, .window = 1});
  Flow& sameWay = job.addFlow(3, 1, kSteady);
  ASSERT_TRUE(job.world.runUntil([&] { return slow.sender.posted == 1; }, 5s));
  job.rank(2).process.stop();
  job.world.runFor(500ms);
  sameWay.takeLongestStall();
  job.world.runFor(1s);
  EXPECT_LT(sameWay.takeLongestStall(), kSteady.pause + 20ms);

  const uint64_t sent = job.rank(3).status().peers.at(job.peerIndex(3, 2)).carried.at(0).sent;
  const std::vector<Forwarded> forwarded = job.rank(0).status().forwarded;
  const auto toSlow = std::ranges::find(forwarded, job.node(2).name, &Forwarded::to);
  ASSERT_NE(toSlow, forwarded.end());
  EXPECT_EQ(sent - toSlow->bytes, kRelaySlots * kPieceBytes) << "the middle host's slots are full";
  job.rank(2).process.resume();
  EXPECT_EQ(job.finish(), "");
}

TEST(Relay, AMiddleThatCannotPinItsBuffersIsNamedAndAvoided) {
  RingJob job("RingOf4", {0, 1, 2, 3}, {}, {.messages = 0, .bytes = 64});
  job.rank(1).process.nic.memlockBytes = 1 << 20;
  for (int channel = 0; channel < 2; channel++) job.addFlow(0, 2, kSteady);
  ASSERT_TRUE(job.connect()) << job.transcript();
  job.world.runFor(1s);
  EXPECT_EQ(job.forwardedBy(1), 0U);
  EXPECT_EQ(job.tcpPayload(), 0U);
  EXPECT_EQ(job.rank(0).log.alertsWith(
                "through spark-1 keeps failing, so a connection prefers other routes for 10 s (on spark-1, "),
            1U)
      << job.transcript();
  EXPECT_EQ(job.finish(), "");
}

TEST(Relay, AnOnlyMiddleThatRefusesIsNotSaidToBeAbsentOrInUse) {
  RingJob job("RingOf4", {0, 1, 2}, {}, {.messages = 0, .bytes = 64});
  job.rank(1).process.nic.memlockBytes = 1 << 20;
  job.addFlow(0, 2, kSteady);
  job.world.runFor(25s);
  EXPECT_GT(job.tcpPayload(), 0U);
  EXPECT_GE(job.rank(0).log.alertsWith("on spark-1, ibv_reg_mr"), 1U) << job.transcript();
  EXPECT_GE(job.rank(0).log.alertsWith("run on TCP. Fix: free some memory"), 1U) << job.transcript();
  EXPECT_EQ(job.alertsWith("some connections run on TCP"), job.alertsWith("Traffic now uses")) << job.transcript();
  EXPECT_EQ(job.alertsWith("no rank of this job relays"), 0U);
  EXPECT_EQ(job.finish(), "");
}

TEST(Relay, AMiddleRefusesConnectionsPastItsLimit) {
  RingJob job("LineOf4", {0, 1}, {}, {.messages = 0, .bytes = 64});
  for (size_t count = 0; count <= Forwarder::kMaxConnections; count++)
    job.addFlow(0, 2, {.messages = 0, .bytes = 64, .slowestPoll = 100ms});
  ASSERT_TRUE(job.connect()) << job.transcript();
  job.world.runFor(1s);
  EXPECT_EQ(job.rank(1).status().forwarded.at(0).bufferBytes, uint64_t{1} << 30);
  EXPECT_EQ(std::ranges::count_if(job.flows, [](const Flow& flow) { return flow.route().tcp; }), 1);
  EXPECT_GE(job.alertsWith("spark-1 relays 256 connections, which is its limit"), 1U) << job.transcript();
  EXPECT_EQ(job.finish(), "");
}

TEST(Relay, IsTurnedOffByOneSetting) {
  RingJob job("RingOf4", {0, 2, 1, 3}, {"NCCL_SPARK_RELAY=0"});
  EXPECT_TRUE(job.flows[0].route().tcp);
  EXPECT_EQ(job.rank(0).log.alertsWith("NCCL_SPARK_RELAY is off"), 1U) << job.transcript();
  EXPECT_EQ(job.finish(), "");
}

TEST(Relay, CostsAJobInCableOrderNothing) {
  RingJob job("RingOf4", {0, 1, 2, 3});
  job.world.runFor(10s);
  for (Rank& rank : job.ranks) {
    EXPECT_EQ(rank.process.sockets.openCount(), 3U) << "the listener, and a link to each neighbour";
    EXPECT_EQ(rank.process.nic.live().channels, 0U);
    EXPECT_EQ(rank.process.pollingThreads, 0U);
    for (const RegionInfo& region : rank.process.nic.regions()) EXPECT_LT(region.length, kRelaySlots * kPieceBytes);
  }
  EXPECT_EQ(job.finish(), "");
}

TEST(Relay, IsBuiltOnlyOnFirstUseWhereNcclConnectsAtStartUp) {
  for (const bool receiverFirst : {false, true}) {
    RingJob job("RingOf4", {0, 1, 2, 3}, {"NCCL_CUMEM_ENABLE=0", kNeverTcp}, {.messages = 0, .bytes = 64});
    Flow& flow = job.addFlow(0, 2, {.messages = 4, .slowestPoll = 20ms});
    flow.hold = true;
    ASSERT_TRUE(job.connect()) << job.transcript();
    job.world.runFor(70s);
    for (const size_t middle : {1, 3}) EXPECT_EQ(job.rank(middle).status().forwarded.size(), 0U);

    flow.hold = false;
    flow.sender.idle = receiverFirst;
    job.world.runFor(receiverFirst ? 70s : 0s);
    flow.sender.idle = false;
    ASSERT_TRUE(job.run(1s));
    EXPECT_TRUE(flow.finished()) << flow.sender.error << flow.receiver.error;
    EXPECT_EQ(job.finish(), "");
    EXPECT_EQ(job.alerts(), 0U) << job.transcript();
  }
}

TEST(Relay, SleepsWhileAReceiverWaitsForASenderThatHasNotBegun) {
  RingJob job("RingOf4", {0, 1, 2, 3}, {}, {.messages = 0, .bytes = 64});
  Flow& flow = job.addFlow(0, 2, {.messages = 8, .bytes = 8192, .slowestPoll = 100ms});
  flow.hold = true;
  ASSERT_TRUE(job.connect());
  flow.sender.idle = true;
  flow.hold = false;
  const Process& middle = job.rank(job.middleOfDiagonal()).process;
  job.world.runFor(60s);
  const uint64_t passes = middle.servicePasses();
  job.world.runFor(20s);
  EXPECT_LT(middle.servicePasses() - passes, 20 * 4U);
  flow.sender.idle = false;
  EXPECT_EQ(job.finish(), "");
}

TEST(Relay, SleepsWhileIdleAndWakesAtOnce) {
  DiagonalJob job({.bytes = 8192, .window = 1, .pause = 90s, .slowestPoll = 10ms});
  const Process& middle = job.rank(job.middleOfDiagonal()).process;
  job.world.runFor(60s);  // past the early probes of the diagonal
  EXPECT_EQ(middle.pollingThreads, 0U);
  const uint64_t passes = middle.servicePasses();
  job.world.runFor(20s);
  EXPECT_LT(middle.servicePasses() - passes, 20 * 4U);

  const uint64_t sent = job.flow.sender.posted;
  ASSERT_TRUE(job.world.runUntil([&] { return job.flow.sender.posted > sent; }, 1min));
  const uint64_t forwarded = middle.nic.counts.sendPosts;
  EXPECT_TRUE(job.world.runUntil([&] { return middle.nic.counts.sendPosts > forwarded; }, 100us));
  EXPECT_EQ(job.finish(), "");
}

}  // namespace
}  // namespace spark::fabric
