// The traps and figures of the model that the conformance suite cannot show.
#include "tests/fabric/world/tests/verbs_end.h"

namespace spark::fabric {
namespace {

using Events = std::vector<ibv_event_type>;

class Model : public testing::Test, public CabledPair {
 protected:
  VerbsEnd sender{onA, a.half(0, 0)};
  VerbsEnd receiver{onB, b.half(0, 0)};
};

double gigabytesPerSecond(unsigned halves, const Faults& atReceiver = {}) {
  constexpr uint32_t kBytes = 1 << 20, kWrites = 4;
  CabledPair pair;
  pair.b.half(0, 0).setFaults(atReceiver);
  std::deque<VerbsEnd> senders, receivers;
  for (unsigned side = 0; side < halves; ++side) {
    EXPECT_TRUE(join(senders.emplace_back(pair.onA, pair.a.half(0, side), kStrict, kBytes),
                     receivers.emplace_back(pair.onB, pair.b.half(0, side), kRelaxed, kBytes)));
    for (uint32_t i = 1; i <= kWrites; ++i)
      senders.back().post(kBytes, IBV_WR_RDMA_WRITE, i == kWrites ? IBV_SEND_SIGNALED : 0);
  }
  for (VerbsEnd& end : senders) EXPECT_EQ(end.await(), IBV_WC_SUCCESS);
  EXPECT_EQ(pair.b.half(0, 0).traffic.lossEvents > 0, atReceiver.loss > 0);
  return 1.0 * halves * kWrites * kBytes / (pair.world.now() - World::kStart).count();
}

TEST(ModelSpeed, AHalfIsBoundByItsLinkAndTwinsByTheirWire) {
  EXPECT_NEAR(gigabytesPerSecond(1), 109 / 8.0, 0.4);
  EXPECT_NEAR(gigabytesPerSecond(2), 24.51, 0.6);
  EXPECT_NEAR(gigabytesPerSecond(1, {.speed = 0.125}), 109 / 64.0, 0.1);
  EXPECT_NEAR(gigabytesPerSecond(1, {.loss = 0.75}), 0.5, 0.05);
}

TEST(ModelSpeed, LatenciesAreThoseThatOwnersReport) {
  for (const auto& [bytes, microseconds] : {std::pair(2, 1.5), {1024, 2.4}, {16384, 4.7}, {368000, 32}}) {
    CabledPair pair;
    VerbsEnd from(pair.onA, pair.a.half(0, 0), kStrict, bytes), to(pair.onB, pair.b.half(0, 0), kStrict, bytes);
    ASSERT_TRUE(join(from, to));
    to.postReceive();
    from.post(bytes, IBV_WR_RDMA_WRITE_WITH_IMM, bytes <= 64 ? IBV_SEND_INLINE : 0);
    ASSERT_EQ(to.await(), IBV_WC_SUCCESS);
    EXPECT_NEAR((pair.world.now() - World::kStart) / 1.0us, microseconds, microseconds * 0.07) << bytes << " bytes";
  }
}

// How many of 100 writes could be seen with their last byte in place before their first.
int tornWrites(uint32_t bytes, unsigned access) {
  CabledPair pair;
  VerbsEnd from(pair.onA, pair.a.half(0, 0)), to(pair.onB, pair.b.half(0, 0), access);
  EXPECT_TRUE(join(from, to));
  int torn = 0;
  for (uint8_t round = 1; round <= 100; ++round) {
    from.fill(round);
    from.post(bytes);
    EXPECT_TRUE(pair.world.runUntil([&] { return to.buffer[bytes - 1] == round; }, 1ms));
    torn += to.buffer[0] != round;
    from.await();
    pair.world.runFor(1ms);
  }
  return torn;
}

TEST(ModelPlacement, OnlyRelaxedMemoryTears) {
  for (const uint32_t bytes : {32, 4096}) {
    EXPECT_EQ(tornWrites(bytes, kStrict), 0);
    EXPECT_GT(tornWrites(bytes, kRelaxed), 10);
  }
}

TEST_F(Model, AShortDropIsSurvivedAndTheBufferIsReadAgain) {
  ASSERT_TRUE(join(sender, receiver));
  receiver.half.setFaults({.dropIncoming = true});
  sender.post(8);
  world.runFor(1ms);
  sender.fill(2);
  receiver.half.setFaults({});
  EXPECT_EQ(sender.await(), IBV_WC_SUCCESS);
  EXPECT_EQ(receiver.buffer[0], 2);
}

TEST_F(Model, WithoutAcksAWriteIsDeliveredOnceAndFails) {
  ASSERT_TRUE(join(sender, receiver));
  receiver.half.setFaults({.dropAcks = true});
  receiver.postReceive();
  receiver.postReceive();
  sender.post(8, IBV_WR_RDMA_WRITE_WITH_IMM);
  EXPECT_EQ(sender.await(), IBV_WC_RETRY_EXC_ERR);
  EXPECT_NEAR((world.now() - World::kStart) / 1.0s, 8.6, 0.1);
  EXPECT_EQ(receiver.await(), IBV_WC_SUCCESS);
  EXPECT_EQ(receiver.await(), IBV_WC_GENERAL_ERR);
}

TEST_F(Model, AnAcknowledgedWriteCanBeLost) {
  ASSERT_TRUE(join(sender, receiver));
  receiver.half.setFaults({.loseAcknowledged = Faults::Loss::kThenQpError});
  receiver.postReceive();
  sender.fill(1);
  sender.post(8, IBV_WR_RDMA_WRITE_WITH_IMM);
  EXPECT_EQ(sender.await(), IBV_WC_SUCCESS);
  EXPECT_EQ(receiver.await(), IBV_WC_WR_FLUSH_ERR);
  EXPECT_EQ(receiver.buffer[0], 0);
  EXPECT_EQ(receiver.takeEvents(), Events{IBV_EVENT_QP_FATAL});
}

TEST_F(Model, ALatePacketReachesTheQpThatTookItsNumber) {
  ASSERT_TRUE(join(sender, receiver));
  sender.half.setFaults({.delay = 10ms});
  sender.fill(1);
  sender.post(8);
  world.runFor(1ms);
  for (VerbsEnd* end : {&sender, &receiver}) {
    ASSERT_EQ(end->nic.destroyQp(end->qp), 0);
    end->makeQp();
  }
  ASSERT_TRUE(join(sender, receiver));
  EXPECT_EQ(receiver.buffer[0], 0);
  world.runFor(10ms);
  EXPECT_EQ(receiver.buffer[0], 1);
}

TEST_F(Model, AReturningAddressMovesAndItsQpStaysDead) {
  ASSERT_TRUE(join(sender, receiver));
  const Gid before = sender.half.gids[3].gid;
  sender.half.netdev->setAddresses({"192.168.100.1/24"});
  EXPECT_EQ(sender.half.findGid(before), &sender.half.gids[4]);
  EXPECT_EQ(sender.takeEvents(), Events(2, IBV_EVENT_GID_CHANGE));
  EXPECT_EQ(sender.write(8), IBV_WC_RETRY_EXC_ERR);
  sender.makeQp();
  EXPECT_EQ(sender.connect(receiver), ENODATA);
}

TEST_F(Model, AMacDerivedGidNeedsNeighbourDiscoveryOnlyForV2) {
  receiver.half.netdev->setLinkLocal(Netdev::LinkLocal::kStablePrivacy);
  sender.gid = receiver.gid = kMacGidV2;
  EXPECT_EQ(sender.connect(receiver), ETIMEDOUT);
  EXPECT_EQ(onA.blockedOutsideWorkers(), 1s);
  sender.gid = receiver.gid = kMacGidV1;
  ASSERT_TRUE(join(sender, receiver));
  EXPECT_EQ(sender.write(4096), IBV_WC_SUCCESS);
}

TEST_F(Model, InOneSubnetTheTwinsMacCanWin) {
  b.half(0, 1).netdev->setAddresses({"192.168.100.12/24"});
  const auto misdirected = [&] {
    int count = 0;
    for (int i = 0; i < 40; ++i) {
      VerbsEnd from(onA, a.half(0, 0)), to(onB, b.half(0, 0));
      count += !join(from, to) || from.write(8) != IBV_WC_SUCCESS;
    }
    return count;
  };
  EXPECT_TRUE(world.reach(sender.half, sender.half.gids[3].gid, receiver.half, receiver.half.gids[3].gid).arpFlux);
  EXPECT_NEAR(misdirected(), 20, 12);
  b.arpIgnore = true;
  EXPECT_EQ(misdirected(), 0);
}

TEST_F(Model, ANarrowWireLosesOnlyLargePackets) {
  cable.mtu = 1500;
  EXPECT_EQ(world.reach(sender.half, receiver.half).mtu, 1024u);
  ASSERT_TRUE(join(sender, receiver));
  EXPECT_EQ(sender.write(1024), IBV_WC_SUCCESS);
  EXPECT_EQ(sender.write(2048), IBV_WC_RETRY_EXC_ERR);
}

TEST_F(Model, InfiniBandNeedsASubnetManager) {
  Node &c = world.addInfiniBandHost("c"), &d = world.addInfiniBandHost("d");
  world.cable(c.port(0), d.port(0));
  VerbsEnd from(world.addProcess(c), c.half(0, 0)), to(world.addProcess(d), d.half(0, 0));
  from.gid = to.gid = 0;
  ASSERT_TRUE(join(from, to));
  EXPECT_EQ(from.write(8192), IBV_WC_SUCCESS);
  to.half.setSubnetManager(false);
  EXPECT_EQ(to.half.state(), HalfInfo::State::kInit);
  EXPECT_FALSE(world.reach(from.half, to.half));
}

TEST_F(Model, VanishedDevicesReturnButTheirContextsDoNot) {
  ASSERT_TRUE(join(sender, receiver));
  a.setDevicesPresent(false);
  EXPECT_TRUE(onA.snapshot().halves.empty());
  EXPECT_EQ(sender.takeEvents(), Events{IBV_EVENT_DEVICE_FATAL});
  a.setDevicesPresent(true);
  EXPECT_EQ(receiver.takeEvents(), (Events{IBV_EVENT_PORT_ERR, IBV_EVENT_PORT_ACTIVE}));
  EXPECT_EQ(sender.post(8), EIO);

  VerbsEnd again(onA, a.half(0, 0)), other(onB, b.half(0, 0));
  EXPECT_EQ(onA.nic.destroyQp(sender.qp), EIO);
  EXPECT_EQ(onA.nic.deregMr(sender.mr), EIO);
  EXPECT_EQ(onA.nic.live().qps, 1u);
  ASSERT_TRUE(join(again, other));
  EXPECT_EQ(other.write(8), IBV_WC_SUCCESS) << "the old objects took the new ones' numbers with them";
}

TEST_F(Model, UnsignalledWritesHoldTheirSlots) {
  ASSERT_TRUE(join(sender, receiver));
  for (int i = 0; i < 16; ++i) ASSERT_EQ(sender.post(8, IBV_WR_RDMA_WRITE, i == 15 ? IBV_SEND_SIGNALED : 0), 0);
  world.runFor(1ms);
  EXPECT_EQ(sender.post(8), ENOMEM);
  EXPECT_EQ(world.violations().size(), 1u);
  EXPECT_EQ(sender.await(), IBV_WC_SUCCESS);
  EXPECT_EQ(sender.post(8), 0);
}

TEST_F(Model, AnOverrunEndsTheCq) {
  ASSERT_TRUE(join(sender, receiver));
  for (int i = 0; i < 9; ++i) sender.post(8);
  world.runFor(1ms);
  ibv_wc entry;
  EXPECT_LT(ibv_poll_cq(sender.cq, 1, &entry), 0);
  EXPECT_EQ(sender.takeEvents(), Events{IBV_EVENT_CQ_ERR});
  EXPECT_EQ(world.violations().size(), 1u);
}

TEST_F(Model, RegistrationCanBeRefused) {
  const auto error = [&](unsigned access) {
    return onA.nic.regMr(sender.pd, sender.buffer.data(), sender.buffer.size(), access) ? 0 : errno;
  };
  a.refusesRelaxedOrdering = true;
  EXPECT_EQ(error(kRelaxed), EINVAL);
  onA.nic.failer.failNth(1);
  EXPECT_EQ(error(kStrict), ENOMEM);
  EXPECT_STREQ(onA.nic.failer.failed(), "regMr");
  onA.nic.memlockBytes = 2 * sender.buffer.size();
  EXPECT_EQ(error(kStrict), 0);
  EXPECT_EQ(error(kStrict), ENOMEM);
  onA.nic.hasIpcLock = true;
  EXPECT_EQ(error(kStrict), 0);
}

// When each piece of a few writes on both halves landed.
std::vector<Time> history(uint64_t seed) {
  CabledPair pair(seed);
  pair.world.timing.stallChance = 0.2;
  std::vector<Time> times;
  pair.world.onWrite = [&](const PlacedWrite& write) { times.push_back(write.time); };
  std::deque<VerbsEnd> ends;
  for (unsigned side = 0; side < 2; ++side) {
    VerbsEnd& from = ends.emplace_back(pair.onA, pair.a.half(0, side));
    EXPECT_TRUE(join(from, ends.emplace_back(pair.onB, pair.b.half(0, side), kRelaxed)));
    for (int i = 0; i < 4; ++i) from.post(50000);
  }
  pair.world.runFor(1s);
  return times;
}

TEST(ModelSeed, DecidesTheRun) {
  EXPECT_EQ(history(1), history(1));
  EXPECT_NE(history(1), history(2));
}

}  // namespace
}  // namespace spark::fabric
