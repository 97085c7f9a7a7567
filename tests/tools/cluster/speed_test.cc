// Paths that are slow or lose packets.
#include "tests/tools/cluster/judged.h"

namespace spark::cluster {
namespace {

bool isUnchecked(const Survey& survey, const std::string& check) {
  const Diagnosis diagnosis = judgeSurvey(survey);
  return std::ranges::count(diagnosis.unchecked, check, &Unchecked::check) != 0 &&
         std::ranges::count(diagnosis.fine, check) == 0;
}

bool usesHalfB(const Trial& trial) { return (trial.paths.back().local.half & 0xff) >= kB0; }

bool isAloneOnB(const Trial& trial) { return trial.paths.size() == 1 && usesHalfB(trial); }

Recorded withoutPcie(Recorded cluster) {
  for (Node& node : cluster.nodes)
    for (HalfInfo& half : node.host.halves) half.pcieWidth = 0;
  return cluster;
}

// 0.5 GB/s, with packet_seq_err and rp_cnp_handled climbing.
void lose(Sample& sample) { sample = {4000, {.packets = 150000, .lossEvents = 9000, .congestionEvents = 4000}}; }

TEST(ClusterSpeed, LossySwitch) {
  Recorded cluster = Recorded::pair();
  cluster.passes = [](Candidate& path) { return (path.mtu = 2048) != 0; };  // loss can fool a probe
  const Survey survey = cluster.survey([](auto&, auto&, Flow, Sample& sample) { lose(sample); });
  EXPECT_TRUE(says(only(survey, "lossy-path").evidence, {"27000 loss events in 450000 packets, at 4.0 Gb/s"}));
  EXPECT_FALSE(survey.measurements[0].trials[2].mbps(kForward)) << "nothing is learnt from both together";
}

TEST(ClusterSpeed, LossIsNamedOnTheScaleOfAJobWhateverTheSpeed) {
  const auto losing = [](double share, uint64_t events) {
    return Recorded::pair().survey([=](auto&, auto&, Flow, Sample& sample) {
      sample.mbps *= share;
      sample.counted.lossEvents = events;
    });
  };
  EXPECT_TRUE(
      says(only(losing(0.3, 400), "lossy-path").evidence, {"1200 loss events in 4800000 packets, at 32.7 Gb/s"}));
  only(losing(1, 16), "lossy-path");
  EXPECT_EQ(causesOf(losing(1, 15)), Names{}) << "under one in 100,000";
  only(losing(0.3, 2), "slow-half");
}

TEST(ClusterSpeed, OneBadPortAmongSixteenIsNamedInTwoRounds) {
  const Survey survey = Recorded::switched(16).survey([](const Link& link, auto&, Flow, Sample& sample) {
    if (link.first.host == 6 || link.second.host == 6) lose(sample);
  });
  EXPECT_EQ(only(survey, "lossy-path").hosts(), Names{"spark7"});
  EXPECT_EQ(survey.measurements.size(), 16);
  EXPECT_EQ(planRounds(Cabling(survey)).size(), 2);
}

TEST(ClusterSpeed, SlowHalfWithCleanCounters) {
  const Survey survey = Recorded::pair().survey([](auto&, const Trial& trial, Flow flow, Sample& sample) {
    if (usesHalfB(trial)) sample.mbps = (isAloneOnB(trial) ? 13000 : 122000) * (flow == kBothWays ? 2 : 1);
  });
  EXPECT_EQ(only(survey, "slow-half").evidence,
            "a half is slow, although its counters show no errors, between roceP2p1s0f0 on spark1 and roceP2p1s0f0 on "
            "spark2: 13.0 Gb/s from spark1, where PCIe and the cable allow 111 Gb/s");
}

TEST(ClusterSpeed, BothHalvesSlowOneWay) {
  const Survey survey = Recorded::pair().survey([](auto&, const Trial& trial, Flow flow, Sample& sample) {
    if (flow == kBackward) sample.mbps = 13000.0 * static_cast<double>(trial.paths.size());
  });
  EXPECT_TRUE(says(only(survey, "slow-half").evidence, {"rocep1s0f0 on", "roceP2p1s0f0 on", "13.0 Gb/s from spark2"}));
}

TEST(ClusterSpeed, SlowOnlyWhenBothDirectionsAreBusy) {
  const Survey survey = Recorded::pair().survey([](auto&, const Trial& trial, Flow flow, Sample& sample) {
    if (flow == kBothWays) sample.mbps = 119000.0 * static_cast<double>(trial.paths.size());
  });
  EXPECT_TRUE(says(only(survey, "slow-both-ways").evidence, {"119 Gb/s both ways", "218 Gb/s"}));
}

TEST(ClusterSpeed, ASlowerHopBetweenThePorts) {
  const auto capped = [](uint64_t notices) {
    return Recorded::pair().survey([=](auto&, auto&, Flow flow, Sample& sample) {
      const double most = flow == kBothWays ? 196000 : 98000;
      if (sample.mbps > 1.5 * most) sample.counted.congestionEvents = notices;
      sample.mbps = std::min(sample.mbps, most);
    });
  };
  only(capped(0), "slow-together");
  only(capped(50000), "congested-path");
}

TEST(ClusterSpeed, ANarrowLinkIsItsHostsFindingAlone) {
  Recorded cluster = Recorded::pair();
  cluster.nodes[1].host.halves[kB0].pcieWidth = cluster.nodes[1].host.halves[kB1].pcieWidth = 2;
  only(cluster.survey([](auto&, const Trial& trial, Flow flow, Sample& sample) {
    if (usesHalfB(trial)) sample.mbps = (isAloneOnB(trial) ? 54000 : 160000) * (flow == kBothWays ? 2 : 1);
  }),
       "pcie-narrow");
}

TEST(ClusterSpeed, OneDisturbedRunIsNoFinding) {
  EXPECT_EQ(causesOf(Recorded::pair().survey([](auto&, const Trial& trial, Flow flow, Sample& sample) {
              if (trial.samples[flow].empty()) lose(sample);
            })),
            Names{});
  EXPECT_EQ(causesOf(Recorded::pair().survey([](auto&, const Trial& trial, Flow flow, Sample& sample) {
              if (trial.samples[flow].size() < kRunsToConfirm - 1) sample.mbps /= 10;
            })),
            Names{});
}

TEST(ClusterSpeed, WithNoPcieLinkHalvesAreComparedOnlyWithEachOther) {
  const Recorded cluster = withoutPcie(Recorded::pair());
  const Survey even = cluster.survey([](auto&, auto&, Flow, Sample& sample) { sample.mbps = 16; });
  EXPECT_EQ(causesOf(even), Names{});
  EXPECT_TRUE(isUnchecked(even, "measured speed"));
  const Survey uneven =
      cluster.survey([](auto&, const Trial& trial, Flow, Sample& sample) { sample.mbps = isAloneOnB(trial) ? 2 : 16; });
  EXPECT_TRUE(
      says(only(uneven, "slow-half").evidence, {"2.0 Mb/s from spark1, where the other half carries 16.0 Mb/s"}));
}

TEST(ClusterSpeed, AHostThatBecomesBusyDoesNotMakeTheLaterHalfSlow) {
  int runs = 0;
  EXPECT_EQ(causesOf(withoutPcie(Recorded::pair()).survey([&](auto&, auto&, Flow, Sample& sample) {
              sample.mbps = ++runs <= 3 ? 16 : 6;
            })),
            Names{});
}

TEST(ClusterSpeed, NoCountersIsNotNoLoss) {
  EXPECT_TRUE(isUnchecked(Recorded::pair().survey([](auto&, auto&, Flow, Sample& sample) { sample.counted = {}; }),
                          "packet loss"));
}

TEST(ClusterSpeed, CountersThatCouldNotBeReadAreNotCalledClean) {
  for (const bool atOneEnd : {false, true}) {
    const Survey survey = Recorded::pair().survey([&](auto&, const Trial& trial, Flow, Sample& sample) {
      if (usesHalfB(trial)) sample.mbps /= 8;
      atOneEnd ? void(sample.countedAtOneEnd = true) : void(sample.counted = {});
    });
    EXPECT_TRUE(says(only(survey, "slow-half").evidence, {"its counters cannot be read"}));
    EXPECT_TRUE(isUnchecked(survey, "packet loss"));
  }
}

TEST(ClusterSpeed, ATransferThatFails) {
  Survey survey = Recorded::pair().survey();
  survey.measurements[0].trials[1] = {.paths = survey.measurements[0].trials[1].paths, .failure = "cannot pin"};
  EXPECT_TRUE(says(only(survey, "transfer-failed").evidence, {"roceP2p1s0f0 on spark2: cannot pin"}));
}

}  // namespace
}  // namespace spark::cluster
