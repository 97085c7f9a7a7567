// Devices, and making and closing connections.

#include "spark/version.h"
#include "tests/contract/suite.h"

namespace spark::contract {
namespace {

TEST_P(EveryVersion, OffersOneMergedDeviceWithEveryPropertyWritten) {
  runRanks(1, [](Rank& rank) {
    EXPECT_EQ(rank.net().name(), "spark");
    ASSERT_EQ(rank.net().devices(), 1);
    const nccl::PropertiesV12 device = rank.net().properties(0);
    EXPECT_STREQ(device.name, "rocep1s0f0+roceP2p1s0f0");
    EXPECT_EQ(device.pciPath, nullptr);
    EXPECT_NE(device.guid, 0U);
    EXPECT_EQ(device.ptrSupport, nccl::kHostPointer);
    EXPECT_EQ(device.regIsGlobal, 0);
    EXPECT_EQ(device.forceFlush, 0);
    EXPECT_EQ(device.speed, 200000);
    EXPECT_GT(device.port, 0);
    EXPECT_EQ(device.latency, 0);
    EXPECT_GT(device.maxComms, 0);
    EXPECT_EQ(device.maxRecvs, 1);
    EXPECT_EQ(device.netDeviceType, nccl::DeviceType::kHost);
    EXPECT_EQ(device.netDeviceVersion, 0);
    EXPECT_EQ(device.vProps.ndevs, GetParam() >= 9 ? 1 : 0);
    EXPECT_EQ(device.vProps.devs[0], 0);
    EXPECT_EQ(device.maxP2pBytes, GetParam() >= 9 ? 1024 * kMiB : 0);
    EXPECT_EQ(device.maxCollBytes, device.maxP2pBytes);
    EXPECT_EQ(device.maxMultiRequestSize, GetParam() >= 11 ? 1 : 0);
    EXPECT_EQ(device.railId, GetParam() >= 12 ? nccl::kNoRailOrPlane : 0);
    EXPECT_EQ(device.planeId, device.railId);

    EXPECT_EQ(resultOf([&] { rank.net().properties(1); }), Result::kInvalidUsage);
    EXPECT_TRUE(saysOneLineWith(rank, {"device 1", ". Fix: ", "[invalid-call]"}));
  });
}

// One thread plays both ends, so a call that waited for the other would never return.
TEST_P(EveryVersion, ConnectAndAcceptNeverBlockInEitherOrder) {
  runRanks(1, [](Rank& rank) {
    for (const bool acceptFirst : {true, false}) {
      Handle handle;
      void* listener = rank.net().listen(0, handle);
      if (acceptFirst) {
        for (int call = 0; call < 100; ++call) ASSERT_EQ(rank.net().accept(listener), nullptr);
      } else if (void* early = rank.net().connect(0, handle)) {
        FAIL() << "the first call of connect waited for the handshake, and gave " << early;
      }
      establish(rank.net(), 0, handle, listener, kMiB).exchange({100, kMiB});
    }
  });
}

TEST_P(EveryVersion, ListenWritesTheWholeHandle) {
  runRanks(1, [](Rank& rank) {
    constexpr std::byte kStale{0xa5};
    Handle handle;
    handle.fill(kStale);
    rank.net().closeListen(rank.net().listen(0, handle));
    EXPECT_EQ(std::search_n(handle.begin(), handle.end(), 4, kStale), handle.end());
    EXPECT_NE(handle.back(), kStale);
  });
}

TEST_P(EveryVersion, TeardownAcceptsNull) {
  runRanks(1, [](Rank& rank) {
    const Link link = rank.link();
    EXPECT_NO_THROW(rank.net().closeSend(nullptr));
    EXPECT_NO_THROW(rank.net().closeRecv(nullptr));
    EXPECT_NO_THROW(rank.net().closeListen(nullptr));
    EXPECT_NO_THROW(rank.net().deregMr(nullptr, nullptr));
    EXPECT_NO_THROW(rank.net().deregMr(link.sender->comm, nullptr));
    const auto* table = static_cast<const nccl::NetV11*>(findTable(rank.pluginLibrary, "ncclNetPlugin_v11"));
    EXPECT_EQ(table->finalize(nullptr), Result::kSuccess);
    link.exchange({100});
  });
}

TEST_P(EveryVersion, CommunicatorsComeAndGoWithoutDisturbingEachOther) {
  runRanks(2, [](Rank& rank) {
    const Link lasting = rank.link();
    Handle handle;
    void* listener = rank.net().listen(0, handle);
    {
      const std::unique_ptr<NetDriver> second = rank.newCommunicator();
      const Link brief = rank.link(*second, rank.next());
      const std::vector<size_t> small(20, 100), large(4, 300 * kKiB);
      runStreams(
          {{*lasting.sender, small}, {*brief.sender, large}, {*lasting.receiver, small}, {*brief.receiver, large}});
    }
    lasting.exchange({kMiB});
    rank.publish(handle);
    establish(rank.net(), 0, rank.fetch(rank.next()), listener, kKiB).exchange({kKiB});
  });
}

TEST(Setup, EitherDeviceReachesEitherNeighbourOfATriangle) {
  run({.ranks = 3, .layout = "triangle"}, [](Rank& rank) {
    ASSERT_EQ(rank.net().devices(), 2);
    const nccl::PropertiesV12 first = rank.net().properties(0), second = rank.net().properties(1);
    EXPECT_STRNE(first.name, second.name);
    EXPECT_NE(std::pair(first.guid, first.port), std::pair(second.guid, second.port));
    EXPECT_EQ(second.vProps.devs[0], 1);
    for (const int device : {0, 1}) rank.link(rank.net(), rank.next(), kMiB, device).exchange({8, kMiB});
  });
}

TEST(Setup, InfoLogGivesTheVersionEachPortAndEachPeerOnce) {
  run({}, [](Rank& rank) {
    const std::unique_ptr<NetDriver> second = rank.newCommunicator();
    rank.net();
    const Lines atStart = Rank::infoLog();
    ASSERT_EQ(atStart.size(), 2U);
    EXPECT_TRUE(isOneLineWith({atStart[0]}, {std::string("spark-net ") + versionText()}));
    EXPECT_TRUE(isOneLineWith({atStart[1]}, {"rocep1s0f0+roceP2p1s0f0"}));

    const Link first = rank.link(), another = rank.link(*second, rank.next());
    first.exchange({kMiB});
    const std::string peer = "node" + std::to_string(rank.next());
    await("the peer's line", [&] { return !linesWith(Rank::infoLog(), peer).empty(); });
    EXPECT_TRUE(isOneLineWith(linesWith(Rank::infoLog(), peer), {kHalfA, kHalfB}));
    rank.meet();
  });
}

TEST(Setup, EachConnectionOpensQpsPerHalfOnEachHalf) {
  for (const uint32_t qpsPerHalf : {1, 3})
    run({.settings = {"NCCL_SPARK_QPS_PER_HALF=" + std::to_string(qpsPerHalf)}}, [&](Rank& rank) {
      const Link first = rank.link(4 * kMiB);
      first.exchange({0, 100, kMiB, kMiB - 1, 4, kMiB / 2, 100, kMiB}, 4);
      rank.meet();
      const uint32_t before = rank.fabric().qps;  // the paths have QPs of their own
      rank.meet();

      const Link second = rank.link();
      second.exchange({kMiB});
      constexpr uint32_t kConnections = 2, kHalves = 2;
      EXPECT_EQ(rank.fabric().qps - before, kConnections * kHalves * qpsPerHalf);
      rank.meet();
    });
}

}  // namespace
}  // namespace spark::contract
