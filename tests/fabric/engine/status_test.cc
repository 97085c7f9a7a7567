// What an engine says of itself, against what the simulated NICs did.
#include <gtest/gtest.h>

#include "tests/fabric/engine/harness/pair.h"
#include "transport/status/status_format.h"

namespace spark::fabric {
namespace {

using Awaits = OpenRequest::Awaits;

PeerStatus peerOf(Rank& rank) { return decodeStatus(encodeStatus(rank.status())).peers.at(0); }

size_t pathsThatAre(PathStatus::State state, const PeerStatus& peer) {
  return std::count_if(peer.paths.begin(), peer.paths.end(), [&](const PathStatus& p) { return p.state == state; });
}

TEST(EngineStatus, CountsEachHalfsPayloadAtBothEnds) {
  Pair pair;
  pair.addFlow(0, 1, {.messages = 40, .bytes = 256 << 10});
  ASSERT_TRUE(pair.run());
  pair.world.runFor(1s);
  for (const size_t rank : {0, 1}) {
    const PeerStatus peer = peerOf(pair.rank(rank));
    EXPECT_EQ(peer.host.name, pair.rank(1 - rank).status().host.name);
    EXPECT_EQ(peer.connections, 1U);
    EXPECT_EQ(peer.recoveries + peer.resent, 0U);
    EXPECT_FALSE(peer.oldest);
    EXPECT_EQ(pathsThatAre(PathStatus::State::kInUse, peer), 2U);
    ASSERT_EQ(peer.carried.size(), 2U);
    for (const Carried& carried : peer.carried) {
      EXPECT_EQ(rank == 0 ? carried.sent : carried.received, 20U * (256 << 10));
      EXPECT_EQ(rank == 0 ? carried.received : carried.sent, 0U);
    }
  }
  EXPECT_EQ(pair.finish(), "");
}

TEST(EngineStatus, KeepsItsTotalsThroughRecoveryTcpAndClosing) {
  Pair pair;
  Flow& flow = pair.start();
  pair.a.port(0).setPlugged(false);
  ASSERT_TRUE(pair.awaitRails(flow, 0, 10s));
  pair.world.runFor(500ms);
  EXPECT_TRUE(peerOf(pair.rank(0)).onTcp);
  flow.finish();
  ASSERT_TRUE(pair.run());
  pair.addFlow(0, 1, {.messages = 0});
  ASSERT_TRUE(pair.connect());
  flow.close(flow.sender);
  flow.close(flow.receiver);
  pair.world.runFor(3s);

  const PeerStatus peer = peerOf(pair.rank(1));
  uint64_t received = 0;
  for (const Carried& carried : peer.carried) {
    EXPECT_GT(carried.received, 0U);
    received += carried.received;
  }
  EXPECT_EQ(peer.carried.size(), 3U);
  EXPECT_GE(received, flow.receiver.finished * kBursts.bytes);
  EXPECT_LE(received, (flow.receiver.finished + kBursts.window) * kBursts.bytes);
  EXPECT_EQ(pair.finish(), "");
}

TEST(EngineStatus, ShowsAHalfGoSilentBeLostAndReturn) {
  Pair pair;
  Flow& flow = pair.start();
  const RouteInfo::Rail second = flow.route().rails.at(1);  // grants still pass, on the home rail
  pair.half(second.remote).setFaults({.dropOutgoing = true, .dropIncoming = true});
  pair.world.runFor(1100ms);
  PeerStatus peer = peerOf(pair.rank(0));
  EXPECT_EQ(pathsThatAre(PathStatus::State::kUnanswered, peer), 1U);
  ASSERT_TRUE(peer.oldest);
  EXPECT_EQ(peer.oldest->awaits, Awaits::kAcknowledgement);
  ASSERT_TRUE(peerOf(pair.rank(1)).oldest);
  EXPECT_EQ(peerOf(pair.rank(1)).oldest->sending, false);

  ASSERT_TRUE(pair.awaitRails(flow, 1, 5s));
  pair.world.runFor(500ms);
  peer = peerOf(pair.rank(0));
  ASSERT_EQ(pathsThatAre(PathStatus::State::kLost, peer), 1U);
  EXPECT_NE(peer.paths.back().evidence.find("no acknowledgement"), std::string::npos);
  EXPECT_EQ(peer.paths.back().halfName, pair.rank(0).status().host.find(second.local)->name);
  EXPECT_EQ(peer.recoveries, 1U);
  EXPECT_GT(peer.resent, 0U);

  pair.half(second.remote).setFaults({});
  ASSERT_TRUE(pair.awaitRails(flow, 2, 10s));
  pair.world.runFor(1s);
  EXPECT_EQ(pathsThatAre(PathStatus::State::kLost, peerOf(pair.rank(0))), 0U);
  const std::vector<StateChange> changes = pair.rank(0).status().changes;
  ASSERT_GE(changes.size(), 3U);
  EXPECT_NE(changes.back().line.find("has recovered"), std::string::npos);
  EXPECT_LT(changes.back().ago, changes.front().ago);
  EXPECT_EQ(pair.finish(), "");
}

TEST(EngineStatus, SaysWhatAHungRankAwaitsAndForHowLong) {
  for (const bool senderHangs : {true, false}) {
    Pair pair;
    Flow& flow = pair.start();
    (senderHangs ? flow.sender : flow.receiver).idle = true;
    pair.world.runFor(20s);

    const std::optional<OpenRequest> oldest = peerOf(pair.rank(senderHangs ? 1 : 0)).oldest;
    ASSERT_TRUE(oldest);
    EXPECT_EQ(oldest->sending, !senderHangs);
    EXPECT_EQ(oldest->awaits, senderHangs ? Awaits::kMessage : Awaits::kGrant);
    EXPECT_EQ(oldest->message, senderHangs ? flow.receiver.finished : flow.sender.posted);
    EXPECT_GT(oldest->age, 19s);
    EXPECT_LE(oldest->age, 20s);
    EXPECT_FALSE(peerOf(pair.rank(senderHangs ? 0 : 1)).oldest) << "the rank that hangs has nothing open";

    flow.sender.idle = flow.receiver.idle = false;
    pair.world.runFor(1s);
    EXPECT_LT(peerOf(pair.rank(1)).oldest.value_or(OpenRequest{}).age, 1s);
    EXPECT_EQ(pair.finish(), "");
  }
}

TEST(EngineStatus, NamesADeadPeerButNotOneThatClosedInGoodOrder) {
  for (const bool dies : {true, false}) {
    Pair pair;
    Flow& flow = pair.addFlow(0, 1, {.messages = 4});
    ASSERT_TRUE(pair.run());
    pair.world.runFor(1s);
    dies ? pair.rank(0).process.kill() : flow.close(flow.sender);
    pair.world.runFor(3s);
    const PeerStatus peer = peerOf(pair.rank(1));
    EXPECT_EQ(peer.connections, 0U);
    EXPECT_EQ(peer.failure.empty(), !dies);
    EXPECT_EQ(peer.failure.find("has died") != std::string::npos, dies) << peer.failure;
    EXPECT_EQ(pair.abort(), "");
  }
}

TEST(EngineStatus, SaysWhereLossIsNotWatched) {
  Pair pair;
  pair.rank(1).process.countersHidden = true;
  pair.start();
  pair.world.runFor(5s);
  for (const size_t rank : {0, 1})
    EXPECT_EQ(decodeStatus(encodeStatus(pair.rank(rank).status())).lossNotWatched.size(), 2 * rank);
  EXPECT_EQ(pair.finish(), "");
}

TEST(EngineStatus, SaysWhenARequestAwaitsRails) {
  Pair pair("SubnetPerHalf", {"NCCL_SPARK_TCP_FALLBACK=never"});
  Flow& flow = pair.start();
  pair.a.port(0).setPlugged(false);
  pair.world.runFor(5s);
  const PeerStatus peer = peerOf(pair.rank(1));
  ASSERT_TRUE(peer.oldest);
  EXPECT_EQ(peer.oldest->awaits, Awaits::kRails);
  EXPECT_EQ(pathsThatAre(PathStatus::State::kLost, peer), 2U);
  pair.a.port(0).setPlugged(true);
  ASSERT_TRUE(pair.awaitRails(flow, 2, 10s));
  EXPECT_EQ(pair.finish(), "");
}

}  // namespace
}  // namespace spark::fabric
