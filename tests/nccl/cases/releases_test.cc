// What must hold on every release of NCCL.
#include <algorithm>

#include "tests/nccl/cases/job.h"

namespace spark::standin {
namespace {

using Words = std::vector<std::string>;

void expectEvenHalves(const RankOutcome& rank) {
  const auto sent = rank.bytesSentByHalf();
  const auto first = static_cast<double>(sent.at("rocep1s0f0"));
  const auto second = static_cast<double>(sent.at("roceP2p1s0f0"));
  EXPECT_NEAR(first / (first + second), 0.5, 0.05) << rank.output;
}

class Release : public EveryRelease {
 protected:
  void expectCollectivesTwice(int ranks) const {
    const std::string round =
        "create all-reduce=4,40K,1M,5000004 send-receive=4,3000004 all-gather=4,100K,2000004 destroy ";
    for (const RankOutcome& rank : runHealthy({ranks, round + round})) {
      EXPECT_EQ(rank.number("PASS", "verified"), 18);
      EXPECT_EQ(rank.values("communicator", "channels"), (Words{"8", "8"}));
      EXPECT_EQ(rank.number("communicator", "abi"), newestAbi());
      EXPECT_EQ(rank.alerts().size(), release() == "2.28" ? 1 : 0) << "a known-bad release is named once";
      expectEvenHalves(rank);
    }
  }

  void expectShim(int abi) const {
    const std::string steps = " create all-reduce=4,1M,5000004 send-receive=4,3000004 destroy";
    for (const RankOutcome& rank : runHealthy({2, "--net-abi " + std::to_string(abi) + steps})) {
      EXPECT_EQ(rank.number("communicator", "abi"), abi);
      expectEvenHalves(rank);
    }
  }

  int newestAbi() const { return release() < "2.28" ? 10 : release() < "2.30" ? 11 : 12; }
};

TEST_P(Release, CollectivesOn2Ranks) { expectCollectivesTwice(2); }
TEST_P(Release, CollectivesOn3Ranks) { expectCollectivesTwice(3); }
TEST_P(Release, CollectivesOn4Ranks) { expectCollectivesTwice(4); }

TEST_P(Release, ThroughTheV8Shim) { expectShim(8); }

TEST_P(Release, ThroughTheLaterShims) {
  for (int abi = 9; abi < newestAbi(); abi++) expectShim(abi);
}

// Two channels exercise the same paths as eight, and NCCL spends a quarter of the time zeroing buffers.
const Variables kTwoChannels = {{"NCCL_SPARK_CHANNELS", "2"}};

TEST_P(Release, TreePatAndLl128) {
  Variables forced = {{"NCCL_ALGO", "allreduce:Tree;allgather:PAT;reducescatter:PAT"},
                      {"NCCL_PROTO", "allreduce:LL128"}};
  forced.merge(Variables(kTwoChannels));
  const std::string steps = "create all-reduce=1000004 all-gather=4,1000004 reduce-scatter=4,1000004 destroy";
  for (const RankOutcome& rank : runHealthy({4, steps, forced})) {
    EXPECT_EQ(rank.values("all-reduce", "kernel"), Words{"tree/LL128"});
    for (const char* collective : {"all-gather", "reduce-scatter"})
      EXPECT_EQ(rank.values(collective, "kernel"), Words(2, "pat/Simple"));
  }
}

TEST_P(Release, LifetimeKeepsThePluginAndLeaksNothing) {
  const std::string steps =
      "--hide-verbs baseline "
      "create all-reduce=1M destroy no-leaks "
      "create create all-reduce=1M send-receive=1M destroy all-reduce=1M destroy no-leaks "
      "create abort-in-transfer no-leaks "
      "create all-reduce=1M destroy no-leaks";
  for (const RankOutcome& rank : runToPass({2, steps, kTwoChannels})) {
    EXPECT_EQ(rank.values("communicator", "net"), Words(5, "spark"));
    EXPECT_EQ(rank.values("communicator", "tuner"), Words(5, "spark"));
    EXPECT_GT(rank.number("in-use", "qps"), 0);
    EXPECT_GT(rank.number("in-use", "registrations"), 0);
  }
}

TEST_P(Release, LifetimeAfterAnAbortInTheHandshake) {
  const std::string steps = "--hide-verbs baseline abort-in-handshake create all-reduce=1M destroy no-leaks";
  for (const RankOutcome& rank : runToPass({2, steps, kTwoChannels}))
    EXPECT_EQ(rank.values("communicator", "tuner"), Words(2, "spark"));
}

TEST_P(Release, LifetimeEndsAtExitWithLiveConnections) {
  for (const RankOutcome& rank : runHealthy({2, "create all-reduce=1M send-receive=1M meet", kTwoChannels}))
    EXPECT_EQ(rank.number("PASS", "verified"), 2);
}

TEST_P(Release, DecodeSizesKeepLlOnTwoChannelsAndSimpleHasAllItsThreads) {
  const std::string steps =
      "create all-reduce=20K,60K,80K,96K,100K,1M all-gather=96K,100K reduce-scatter=96K,100K destroy";
  const RankOutcome rank = runHealthy({2, steps})[0];
  const std::string ll = "ring/LL", simple = "ring/Simple";
  EXPECT_EQ(rank.values("all-reduce", "kernel"), (Words{ll, ll, ll, ll, simple, simple}));
  EXPECT_EQ(rank.values("all-reduce", "channels"), (Words{"2", "2", "2", "2", "2", "4"}));
  EXPECT_EQ(rank.number("all-reduce", "threads"), 544);
  for (const char* collective : {"all-gather", "reduce-scatter"}) {
    EXPECT_EQ(rank.values(collective, "kernel"), (Words{ll, simple}));
    EXPECT_EQ(rank.values(collective, "channels"), (Words{"2", "2"}));
  }
}

// Up to 2.27 NCCL starts the plugin even for a communicator that does not use it, so there the cap holds.
TEST_P(Release, ACapLostToACommunicatorOnAnotherNetworkIsSaidOnce) {
  const std::string round = " create all-reduce=4 destroy";
  for (const RankOutcome& rank : runToPass({2, "create-on-socket destroy" + round + round})) {
    const bool lost = rank.number("communicator", "channels") > 8;
    EXPECT_EQ(lost, release() >= "2.28");
    const auto advises = [](const std::string& line) { return contains(line, "set NCCL_MAX_NCHANNELS=8"); };
    EXPECT_EQ(std::ranges::count_if(rank.alerts(), advises), lost ? 1 : 0) << rank.errors;
  }
}

TEST_P(Release, APortWithOneHalfWorksOnAHostWithGpuDirect) {
  Variables host = {{"SPARK_FABRIC_LAYOUT", "one-half"}, {"STANDIN_GPUDIRECT", "1"}, {"NCCL_NET_GDR_LEVEL", "SYS"}};
  host.merge(Variables(kTwoChannels));
  runHealthy({2, "create all-reduce=1M destroy", host});
}

INSTANTIATE_TEST_SUITE_P(Nccl, Release, testing::ValuesIn(kReleases), nameOfRelease);

using KnownBadRelease = EveryRelease;

TEST_P(KnownBadRelease, IsNamedOnceWithTheOneToUse) {
  for (const RankOutcome& rank : runToPass({2, "create all-reduce=4 destroy create destroy", kTwoChannels})) {
    ASSERT_EQ(rank.alerts().size(), 1) << rank.errors;
    EXPECT_PRED2(contains, rank.alerts()[0], "NCCL 2.28.9");
    EXPECT_PRED2(contains, rank.alerts()[0], "use NCCL 2.29.3");
  }
}

INSTANTIATE_TEST_SUITE_P(Nccl, KnownBadRelease, testing::Values("2.28"), nameOfRelease);

using ForumRecipe = NcclTest;

TEST_F(ForumRecipe, PassesOnBothHalvesAndIsToldOnceToDropItsChannelMinimum) {
  const Variables recipe = {{"NCCL_IB_HCA", "roceP2p1s0f0,rocep1s0f0"},
                            {"NCCL_IB_GID_INDEX", "3"},
                            {"NCCL_IB_MTU", "5"},
                            {"NCCL_IB_PCI_RELAXED_ORDERING", "1"},
                            {"NCCL_IB_QPS_PER_CONNECTION", "8"},
                            {"NCCL_IB_SPLIT_DATA_ON_QPS", "1"},
                            {"NCCL_MIN_NCHANNELS", "32"},
                            {"NCCL_IB_MERGE_NICS", "1"},
                            {"NCCL_IGNORE_CPU_AFFINITY", "1"}};
  for (const RankOutcome& rank : runToPass({2, "create all-reduce=4,1M,16M destroy create destroy", recipe})) {
    EXPECT_EQ(rank.values("communicator", "net"), (Words{"spark", "spark"}));
    EXPECT_EQ(rank.number("communicator", "channels"), 32);
    expectEvenHalves(rank);
    ASSERT_EQ(rank.alerts().size(), 1) << rank.errors;
    EXPECT_PRED2(contains, rank.alerts()[0], "MiB");
    EXPECT_PRED2(contains, rank.alerts()[0], "unset NCCL_MIN_NCHANNELS");
  }
}

}  // namespace
}  // namespace spark::standin
