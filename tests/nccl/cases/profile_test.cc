// What a profile makes NCCL and the transport do.
#include "settings/profile.h"

#include "tests/nccl/cases/job.h"

namespace spark::standin {
namespace {

std::string profileOfTwo(const Adjustments& adjustments, const std::vector<TunerChoice>& choices = {}) {
  Profile profile{.ranks = 2, .shape = "pair", .ports = "1x200G", .adjustments = adjustments};
  for (const TunerChoice& choice : choices)
    profile.rules.push_back({nccl::Collective::kAllReduce, 32 << 10, 64 << 10, choice});
  return profile.text();
}

double shareOfFirstLink(const RankOutcome& rank) {
  const std::map<std::string, long> sent = rank.bytesSentByHalf();
  return static_cast<double>(sent.at("rocep1s0f0")) /
         static_cast<double>(sent.at("rocep1s0f0") + sent.at("roceP2p1s0f0"));
}

using Profiled = EveryRelease;

TEST_P(Profiled, HoldsOnlyForCommunicatorsOfItsSize) {
  const Variables settings{{kProfileVariable, profileOfTwo({.stripeThreshold = 1 << 30, .smallOnOneHalf = true},
                                                           {{nccl::kRing, nccl::kSimple, 1}})}};
  for (const int ranks : {2, 3})
    for (const RankOutcome& rank : runHealthy({ranks, "create all-reduce=64K,4M destroy", settings})) {
      EXPECT_EQ(rank.values("all-reduce", "kernel").at(0), ranks == 2 ? "ring/Simple" : "ring/LL");
      EXPECT_EQ(rank.values("all-reduce", "channels").at(0), ranks == 2 ? "1" : "2");
      EXPECT_NEAR(shareOfFirstLink(rank), ranks == 2 ? 1 : 0.5, 0.1) << ranks << " ranks";
    }
}

INSTANTIATE_TEST_SUITE_P(Nccl, Profiled, testing::ValuesIn(kReleases), nameOfRelease);

using ProfiledJob = NcclTest;

TEST_F(ProfiledJob, HasItsCapUnlessTheUserHasOne) {
  const auto channels = [&](int ranks, Variables settings) {
    settings[kProfileVariable] = profileOfTwo({.channelCap = 16});
    return runHealthy({ranks, "create all-reduce=8M destroy", settings})[0].number("all-reduce", "channels");
  };
  EXPECT_EQ(channels(2, {}), 16);
  EXPECT_EQ(channels(3, {}), 8);
  EXPECT_EQ(channels(2, {{"NCCL_MAX_NCHANNELS", "4"}}), 4);
}

TEST_F(ProfiledJob, ThatConnectsAtStartKeepsBothHalves) {
  const Variables settings{{kProfileVariable, profileOfTwo({.stripeThreshold = 1 << 30, .smallOnOneHalf = true})},
                           {"NCCL_CUMEM_ENABLE", "0"}};
  // The second communicator connects when the tuner has been loaded, but before it is told the size.
  for (const RankOutcome& rank : runHealthy({3, "create create all-reduce=4M destroy destroy", settings}))
    EXPECT_NEAR(shareOfFirstLink(rank), 0.5, 0.1);
}

TEST_F(ProfiledJob, WhoseRanksHaveDifferentOnesFailsAndNamesBoth) {
  const std::string ours = profileOfTwo({}), theirs = profileOfTwo({.smallOnOneHalf = true});
  for (const RankOutcome& rank :
       run({2, "create all-reduce=4 destroy", {{kProfileVariable, ours}}, {{kProfileVariable, theirs}}})) {
    EXPECT_NE(rank.status, 0);
    EXPECT_PRED2(contains, rank.errors,
                 "host0 has the profile that ends in " + ours.substr(ours.size() - 8) +
                     " and host1 has the profile that ends in " + theirs.substr(theirs.size() - 8));
  }
}

TEST_F(ProfiledJob, WithADamagedOneFailsAndSaysSo) {
  for (const RankOutcome& rank :
       run({2, "create all-reduce=4 destroy", {{kProfileVariable, profileOfTwo({}).substr(0, 30)}}})) {
    EXPECT_NE(rank.status, 0);
    EXPECT_PRED2(contains, rank.errors, "NCCL_SPARK_PROFILE=spark1/ranks2/nccl0.0.0/pair.1 is damaged");
  }
}

}  // namespace
}  // namespace spark::standin
