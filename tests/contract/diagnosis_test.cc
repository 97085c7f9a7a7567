// What cannot work fails without hanging, and says why in exactly one line.

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/contract/suite.h"

namespace spark::contract {
namespace {

// NCCL tries every channel, and each fails alike.
void expectRefusal(Rank& rank, const Lines& phrases) {
  for (int channel = 0; channel < 2; ++channel) EXPECT_NE(resultOf([&] { rank.link(); }), Result::kSuccess);
  rank.meet();
  EXPECT_TRUE(saysOneLineWith(rank, phrases));
  rank.meet();
}

struct BrokenHost {
  std::string name;
  std::string layout;
  Lines phrases;

  void prepare(Rank& rank) const {
    if (name == "NoLibibverbs") rank.verbsLibrary = SPARK_EMPTY_VERBS_LIBRARY;
  }
};

class WithoutRdma : public testing::TestWithParam<BrokenHost> {};

INSTANTIATE_TEST_SUITE_P(Diagnosis, WithoutRdma,
                         testing::Values(BrokenHost{"NoLibibverbs", "switch", {"libibverbs", "install"}},
                                         BrokenHost{"NoDevice", "no-device", {}},
                                         BrokenHost{"PortsDown", "ports-down", {"ports are down", "cable"}},
                                         BrokenHost{"NoPath", "no-path", {"Tried", "Most likely"}}),
                         [](const auto& host) { return host.param.name; });

// With no device, the cause that is named depends on what the host's /sys shows.
TEST_P(WithoutRdma, TwoHostsAreToldCauseAndRemedy) {
  run({.layout = GetParam().layout}, [](Rank& rank) {
    GetParam().prepare(rank);
    ASSERT_EQ(rank.net().devices(), 1);
    EXPECT_EQ(rank.takeStderr(), Lines{});
    Lines phrases = GetParam().phrases;
    phrases.insert(phrases.end(), {"no RDMA path", "node0", "node1", "NCCL_SPARK_TCP_FALLBACK=always"});
    expectRefusal(rank, phrases);
  });
}

TEST_P(WithoutRdma, OneHostWorksInSilence) {
  run({.layout = GetParam().layout, .oneHost = true}, [](Rank& rank) {
    GetParam().prepare(rank);
    rank.link().exchange({0, 100, kMiB});
  });
}

TEST(Diagnosis, TcpWorksWhenAllowedAndSaysSo) {
  run({.layout = "ports-down", .settings = {"NCCL_SPARK_TCP_FALLBACK=always"}}, [](Rank& rank) {
    rank.link().exchange({0, 100, kMiB});
    EXPECT_TRUE(saysOneLineWith(rank, {"use TCP", "ports are down"}));
  });
}

void limitLockedMemory(rlim_t bytes) {
  const rlimit limit{bytes, bytes};
  ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> capabilities{};
  ASSERT_EQ(syscall(SYS_capget, &header, capabilities.data()), 0);
  capabilities[CAP_TO_INDEX(CAP_IPC_LOCK)].effective &= ~CAP_TO_MASK(CAP_IPC_LOCK);
  ASSERT_EQ(syscall(SYS_capset, &header, capabilities.data()), 0);
}

TEST(Diagnosis, MemlockTooLow) {
  run({.settings = {"SPARK_FABRIC_MEMLOCK=" + std::to_string(4 * kMiB)}}, [](Rank& rank) {
    limitLockedMemory(64 * kKiB);
    const Link link = rank.link(0);
    for (Endpoint* end : {link.sender.get(), link.receiver.get()})
      EXPECT_EQ(resultOf([&] { end->registerBuffer(8 * kMiB); }), Result::kSystemError);
    rank.meet();
    EXPECT_TRUE(saysOneLineWith(rank, {"memlock limit is 64 KiB", "--ulimit memlock=-1"}));
  });
}

TEST_P(EveryVersion, HandleOfAnotherTransportOrProtocolVersionIsRefused) {
  runRanks(1, [](Rank& rank) {
    Handle foreign{};
    EXPECT_EQ(resultOf([&] { rank.net().connect(0, foreign); }), Result::kInvalidUsage);
    EXPECT_TRUE(saysOneLineWith(rank, {"another transport", "NCCL_NET_PLUGIN=spark"}));

    constexpr size_t kVersionOffset = 4;  // the same in every release
    Handle newer;
    void* listener = rank.net().listen(0, newer);
    newer[kVersionOffset] ^= std::byte{0x40};
    EXPECT_EQ(resultOf([&] { rank.net().connect(0, newer); }), Result::kInvalidUsage);
    EXPECT_TRUE(saysOneLineWith(rank, {"protocol version", "same release"}));
    rank.net().closeListen(listener);
  });
}

TEST_P(EveryVersion, BadSettingPassesInitAndStopsTheFirstConnection) {
  run({.ranks = 1, .version = GetParam(), .settings = {"NCCL_SPARK_QPS_PER_HALF=lots"}}, [](Rank& rank) {
    EXPECT_EQ(rank.net().devices(), 1);
    EXPECT_TRUE(saysOneLineWith(rank, {"NCCL_SPARK_QPS_PER_HALF=lots", "1 to 8"}));
    Handle handle{};
    EXPECT_EQ(resultOf([&] { rank.net().listen(0, handle); }), Result::kInvalidUsage);
    EXPECT_EQ(resultOf([&] { rank.net().connect(0, handle); }), Result::kInvalidUsage);
  });
}

TEST(Diagnosis, MisspeltSettingIsPointedOutOnceAndTheJobRuns) {
  run({.ranks = 1, .settings = {"NCCL_SPARK_CHANELS=4"}}, [](Rank& rank) {
    rank.newCommunicator();
    rank.link().exchange({100});
    EXPECT_TRUE(saysOneLineWith(rank, {"NCCL_SPARK_CHANELS", "NCCL_SPARK_CHANNELS"}));
  });
}

TEST(Diagnosis, RanksThatDisagreeOnChannelsAreNamedWithTheirValues) {
  run({}, [](Rank& rank) {
    if (rank.index == 1) setenv("NCCL_SPARK_CHANNELS", "4", 1);
    expectRefusal(rank, {"channel", "node0 has 8", "node1 has 4"});
  });
}

TEST(Diagnosis, RanksThatDisagreeOnTheTunersSettingsAreNamed) {
  run({}, [](Rank& rank) {
    if (rank.index == 1) setenv("NCCL_SPARK_TUNER", "0", 1);
    expectRefusal(rank, {"tuner", "node0", "node1"});
  });
}

TEST(Diagnosis, BuildsWhoseTunerTablesDifferAreNamed) {
  run({}, [](Rank& rank) {
    if (rank.index == 1) rank.pluginLibrary = SPARK_OTHER_TABLE_LIBRARY;
    expectRefusal(rank, {"tuner", "node0", "node1", "same release"});
  });
}

}  // namespace
}  // namespace spark::contract
