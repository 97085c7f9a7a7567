// Cabling on which NCCL, which picks a device by channel and not by peer, picks wrongly half of the time.
#include "tests/nccl/cases/job.h"

namespace spark::standin {
namespace {

using Words = std::vector<std::string>;
using Cabling = NcclTest;

constexpr const char* kEveryOperation = "create all-reduce=4,1M,5000004 all-gather=1M send-receive=1M destroy";
constexpr long kMiB = 1 << 20;

// Two channels are enough for NCCL to pick each of a node's two ports.
Variables cabledAs(const char* layout) { return {{"SPARK_FABRIC_LAYOUT", layout}, {"NCCL_SPARK_CHANNELS", "2"}}; }

Variables ringWithoutRelays() {
  Variables settings = cabledAs("ring");
  settings["NCCL_SPARK_RELAY"] = "0";
  return settings;
}

void expectDataOnBothHalvesOfOnePort(const RankOutcome& rank) {
  const auto sent = rank.bytesSentByHalf();
  const auto carriedData = [&](const std::string& port) {
    return sent.at("rocep1s0f" + port) > kMiB && sent.at("roceP2p1s0f" + port) > kMiB;
  };
  EXPECT_NE(carriedData("0"), carriedData("1")) << rank.output;
}

TEST_F(Cabling, TriangleUsesThePortThatFacesThePeer) {
  for (const RankOutcome& rank : runHealthy({3, kEveryOperation, cabledAs("triangle")}))
    expectDataOnBothHalvesOfOnePort(rank);
}

TEST_F(Cabling, RingOfFourKeepsToItsCables) {
  for (const RankOutcome& rank : runHealthy({4, kEveryOperation, cabledAs("ring")}))
    expectDataOnBothHalvesOfOnePort(rank);
}

// NCCL's tree joins ranks 0 and 2, which share no cable.
TEST_F(Cabling, RingOfFourWithoutRelaysRunsATreeOverTcp) {
  Variables settings = ringWithoutRelays();
  settings["NCCL_ALGO"] = "Tree";
  const Outcome outcome = runToPass({4, "create all-reduce=4,3M destroy", settings});
  for (const RankOutcome& rank : outcome) {
    EXPECT_EQ(rank.values("communicator", "net"), Words{"spark"});
    EXPECT_EQ(rank.values("all-reduce", "kernel"), (Words{"tree/LL", "tree/Simple"}));
  }
  EXPECT_PRED2(contains, outcome[0].errors, "host0 and host2 use TCP");
  EXPECT_PRED2(contains, outcome[2].errors, "host2 and host0 use TCP");
  EXPECT_PRED2(contains, outcome[0].errors, "set NCCL_ALGO=Ring");
}

// Each variable makes NCCL connect its trees too, and so the diagonals, when it makes the communicator.
TEST_F(Cabling, RingOfFourSaysNothingOfDiagonalsThatCarryNothing) {
  for (const auto& [eager, fallback] :
       {std::pair("NCCL_CUMEM_ENABLE", "auto"), {"NCCL_CUMEM_ENABLE", "never"}, {"NCCL_RUNTIME_CONNECT", "never"}}) {
    Variables settings = cabledAs("ring");
    settings.insert({{eager, "0"}, {"NCCL_SPARK_TCP_FALLBACK", fallback}});
    for (const RankOutcome& rank : runHealthy({4, kEveryOperation, settings}))
      EXPECT_GT(rank.number("communicator", "pinned-mib"), 100) << "the trees were not connected";
  }
}

TEST_F(Cabling, RingOfFourWithARecipeFromTheForumsHasNoWarningAboutTcp) {
  Variables settings = cabledAs("ring");
  settings.insert({{"NCCL_IB_TIMEOUT", "1000"},
                   {"NCCL_IB_TOS", "46"},
                   {"NCCL_IB_RETRY_CNT", "7"},
                   {"NCCL_BUFFSIZE", "8388608"},
                   {"NCCL_MAX_NCHANNELS", "4"},
                   {"NCCL_MIN_NCHANNELS", "4"},
                   {"NCCL_PROTO", "LL,LL128,Simple"},
                   {"NCCL_ALGO", "Ring"},
                   {"NCCL_IB_GID_INDEX", "3"},
                   {"NCCL_IB_HCA", "rocep1s0f0,rocep1s0f1"},
                   {"NCCL_IB_SUBNET_AWARE_ROUTING", "1"},
                   {"NCCL_IB_MERGE_NICS", "0"},
                   {"NCCL_CUMEM_ENABLE", "0"},
                   {"NCCL_CROSS_NIC", "1"},
                   {"NCCL_P2P_LEVEL", "SYS"}});
  for (const char* relay : {"1", "0"}) {
    settings["NCCL_SPARK_RELAY"] = relay;
    for (const RankOutcome& rank : runToPass({4, "create all-reduce=4,1M destroy", settings})) {
      EXPECT_PRED2(contains, rank.errors, "NCCL_IB_HCA allows rocep1s0f0 but not");
      EXPECT_FALSE(contains(rank.errors, "TCP") || contains(rank.errors, "NCCL_ALGO")) << rank.errors;
    }
  }
}

TEST_F(Cabling, RingOfFourWithTcpForbiddenFailsOnceADiagonalIsUsed) {
  Variables settings = ringWithoutRelays();
  settings.insert({{"NCCL_CUMEM_ENABLE", "0"}, {"NCCL_SPARK_TCP_FALLBACK", "never"}, {"NCCL_ALGO", "Tree"}});
  const Outcome outcome = run({4, "--timeout 60 create all-reduce=4 destroy", settings});
  for (const RankOutcome& rank : outcome) EXPECT_PRED2(contains, rank.output, "asynchronous error");
  EXPECT_PRED2(contains, outcome[0].errors + outcome[2].errors, "no RDMA path between");
}

// Ranks 0 and 1 are across the ring from each other, so neither a ring collective nor send and receive can avoid TCP.
TEST_F(Cabling, RanksOutOfCableOrderAreNotToldToUseRing) {
  for (const char* operation : {"all-reduce=4", "send-receive=4"}) {
    Job job{4, std::string("create ") + operation + " destroy", ringWithoutRelays()};
    job.nodeOfRank = {0, 2, 1, 3};
    const Words alerts = runToPass(job)[0].alerts();
    ASSERT_EQ(alerts.size(), 1);
    EXPECT_PRED2(contains, alerts[0], "host0 and host1 use TCP");
    EXPECT_FALSE(contains(alerts[0], "NCCL_ALGO")) << alerts[0];
  }
}

TEST_F(Cabling, WithoutOurTunerRingIsAdvisedUnlessItIsSet) {
  Job job{4, "create all-reduce=4 destroy", ringWithoutRelays()};
  job.settings["NCCL_TUNER_PLUGIN"] = "none";
  EXPECT_PRED2(contains, runToPass(job)[0].errors, "set NCCL_ALGO=Ring");

  job.settings["NCCL_ALGO"] = "Ring";
  job.nodeOfRank = {0, 2, 1, 3};
  const std::string errors = runToPass(job)[0].errors;
  EXPECT_PRED2(contains, errors, "use TCP");
  EXPECT_FALSE(contains(errors, "NCCL_ALGO")) << errors;
}

// The rig's own guard: without it, a plugin that NCCL had dropped would pass every test.
TEST_F(Cabling, AFallbackToNcclsOwnTransportFailsTheRank) {
  for (const RankOutcome& rank : run({2, "create destroy", {{"NCCL_NET_PLUGIN", "none"}, {"NCCL_IB_DISABLE", "1"}}})) {
    EXPECT_EQ(rank.status, 1);
    EXPECT_PRED2(contains, rank.output, "fell back to its Socket transport");
  }
}

}  // namespace
}  // namespace spark::standin
