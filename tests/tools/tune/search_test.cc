// What the search chooses, on a model of a cluster.
#include <gtest/gtest.h>

#include <algorithm>

#include "spark/failure.h"
#include "tests/tiers/seed.h"
#include "tests/tools/tune/model_testbed.h"

namespace spark::tune {
namespace {

using nccl::Collective;
using Outcome = Alternative::Outcome;

constexpr TunerChoice kLlOnFour{nccl::kRing, nccl::kLl, 4};
// Slight, with a drift between processes, and with one run in twenty far out.
constexpr std::array<ModelTestbed::Noise, 4> kNoises{
    {{0.01, 0.005, 0}, {0.05, 0.03, 0}, {0.04, 0.02, 0.05}, {0.2, 0.1, 0.1}}};

TunerChoice choiceAt(const Tuning& tuning, const ModelTestbed& bed, size_t kib,
                     Collective collective = Collective::kAllReduce) {
  const Profile profile{.rules = tuning.tuned.contender.rules};
  const ProfileRule* rule = profile.ruleFor(collective, kib << 10);
  return rule != nullptr ? rule->choice : bed.usual;
}

size_t countOf(const Tuning& tuning, Outcome outcome) {
  return static_cast<size_t>(std::ranges::count(tuning.alternatives, outcome, &Alternative::outcome));
}

// Everything is 30% faster with LL on four channels, up to 128 KiB.
double favouringLlOnFour(const Contender& /*contender*/, const Cell& cell, const TunerChoice& choice) {
  return ModelTestbed::plainTime(cell) * (choice == kLlOnFour && cell.bytes <= 128 << 10 ? 0.7 : 1);
}

// The times that an owner published for a pair, as docs/dev/defaults.md cites them: eagerly, and in a graph.
double ownersTime(const Contender& /*contender*/, const Cell& cell, const TunerChoice& choice) {
  using Row = std::array<std::array<double, 2>, 5>;
  constexpr std::array<uint64_t, 5> kKib{10, 30, 40, 60, 80};
  constexpr Row kLl{{{20.6, 24.3}, {24.6, 28.2}, {27.7, 31.6}, {28.2, 33.1}, {32.3, 35.4}}};
  // Two times were not published. The nearest in their column stand in for them.
  constexpr Row kLlOnTwo{{{21.7, 24.7}, {23.7, 28.2}, {29.7, 29.2}, {28.5, 33.2}, {31.9, 35.4}}};
  constexpr Row kSimple{{{37.4, 37.4}, {36.8, 42.0}, {34.9, 40.9}, {34.0, 39.9}, {37.2, 42.7}}};
  constexpr Row kLl128{{{30.7, 37.5}, {34.9, 44.9}, {33.0, 44.9}, {39.1, 47.0}, {39.1, 48.0}}};
  const auto* const size = std::ranges::find(kKib, cell.bytes >> 10);
  if (size == kKib.end() || cell.collective != Collective::kAllReduce) return ModelTestbed::plainTime(cell);
  const Row& row = choice.protocol == nccl::kSimple  ? kSimple
                   : choice.protocol == nccl::kLl128 ? kLl128
                   : choice.channels == 2            ? kLlOnTwo
                                                     : kLl;
  return row.at(size - kKib.begin()).at(cell.launch == Launch::kGraph);
}

TEST(Search, GivenAnOwnersTimesChoosesLlAt60And80KiB) {
  for (const int usualProtocol : {nccl::kSimple, nccl::kLl}) {
    ModelTestbed bed(test::firstSeed(), {0.03, 0.02, 0.02});
    bed.model = ownersTime;
    bed.usual.protocol = usualProtocol;
    const Tuning tuning = bed.tune(2, 270s, {"NCCL_SPARK_RELAXED_ORDERING=never"});
    for (const size_t kib : {10, 30, 40, 60, 80}) EXPECT_EQ(choiceAt(tuning, bed, kib).protocol, nccl::kLl) << kib;
  }
}

TEST(Search, KeepsTheDefaultsInPureNoise) {
  constexpr uint64_t kSeeds = 1000;
  int kept = 0;
  for (uint64_t seed = 0; seed < kSeeds; seed++) {
    const Tuning tuning = ModelTestbed(test::firstSeed() + seed, kNoises.at(seed % kNoises.size())).tune();
    kept += tuning.changesAnything() ? 0 : 1;
    ASSERT_GE(countOf(tuning, Outcome::kNotFaster), 3U) << "it did search";
  }
  std::printf("kept the defaults for %d of 1000 seeds\n", kept);
  EXPECT_GE(kept, 950);
}

TEST(Search, FindsAPlantedWinnerOf15PercentAtOneSizeOrAmongTheSettings) {
  constexpr int kSeeds = 99;
  int sizesFound = 0, settingsFound = 0;
  for (int seed = 0; seed < kSeeds; seed++) {
    ModelTestbed bed(test::firstSeed() + seed, kNoises.at(seed % 3));
    bed.model = [](const Contender& contender, const Cell& cell, const TunerChoice& choice) {
      const bool planted = (cell.bytes == 40 << 10 && choice == kLlOnFour) ||
                           (cell.bytes > 2 << 20 && contender.adjustments.channelCap == 4);
      return ModelTestbed::plainTime(cell) * (planted ? 0.85 : 1);
    };
    const Tuning tuning = bed.tune();
    sizesFound += choiceAt(tuning, bed, 40) == kLlOnFour ? 1 : 0;
    settingsFound += tuning.tuned.contender.adjustments.channelCap == 4 ? 1 : 0;
  }
  std::printf("of %d seeds, found the size's winner in %d and the setting in %d\n", kSeeds, sizesFound, settingsFound);
  EXPECT_GE(sizesFound, kSeeds * 9 / 10);
  EXPECT_GE(settingsFound, kSeeds * 85 / 100);
}

TEST(Search, JoinsNeighbouringSizesIntoOneRule) {
  ModelTestbed bed;
  bed.model = favouringLlOnFour;
  const std::vector<ProfileRule> expected{{Collective::kAllReduce, 3 << 10, 156 << 10, kLlOnFour},
                                          {Collective::kAllGather, 3 << 10, 156 << 10, kLlOnFour}};
  EXPECT_EQ(bed.tune().tuned.contender.rules, expected);
}

TEST(Search, RefusesASettingThatHelpsSomeSizesAndHarmsOthers) {
  ModelTestbed bed;
  bed.model = [](const Contender& contender, const Cell& cell, auto&) {
    return ModelTestbed::plainTime(cell) * (!contender.adjustments.smallOnOneHalf ? 1
                                            : cell.bytes <= 128 << 10             ? 0.8
                                                                                  : 1.2);
  };
  EXPECT_FALSE(bed.tune().changesAnything());
}

TEST(Search, NeverChoosesWhatWasOnceInTrouble) {
  for (const Trouble::Kind kind : {Trouble::Kind::kFailed, Trouble::Kind::kHung, Trouble::Kind::kWrongValue}) {
    ModelTestbed bed;
    bed.model = [](const Contender& contender, const Cell& cell, const TunerChoice& choice) {
      return favouringLlOnFour(contender, cell, choice) * (contender.adjustments.strictOrdering ? 0.5 : 1);
    };
    // The choice has won at smaller sizes by then.
    bed.trouble = [&](const Contender& contender, const Cell& cell, const TunerChoice& choice) {
      const bool strikes = cell.bytes == 60 << 10 && (choice == kLlOnFour || contender.adjustments.strictOrdering);
      return strikes ? std::optional(kind) : std::nullopt;
    };
    const Tuning tuning = bed.tune(2, 400s);
    EXPECT_FALSE(tuning.changesAnything());
    ASSERT_EQ(tuning.mishaps.size(), 2U);
    EXPECT_EQ(tuning.mishaps[0].who, "the plugin with strict PCIe ordering (all-reduce of 60 KiB)");
    EXPECT_EQ(tuning.mishaps[1].who, "the plugin (all-reduce of 60 KiB, Ring, LL, 4 channels)");
    EXPECT_EQ(countOf(tuning, Outcome::kOutOfTime), 0U) << "it went on with the other sizes";
  }
}

TEST(Search, WithdrawsAProfileThatFailsAsAWhole) {
  ModelTestbed bed;
  bed.model = favouringLlOnFour;
  bed.trouble = [](const Contender& contender, auto&, auto&) {
    return contender.rules.empty() ? std::nullopt : std::optional(Trouble::Kind::kFailed);
  };
  const Tuning tuning = bed.tune();
  EXPECT_FALSE(tuning.changesAnything());
  EXPECT_EQ(countOf(tuning, Outcome::kChosen), 0U);
}

TEST(Search, TriesLl128OnlyOnStrictMemoryAndTreeOnlyAboveFourHosts) {
  for (const size_t hosts : {4, 5})
    for (const bool strictWins : {false, true}) {
      ModelTestbed bed;
      bed.model = [&](const Contender& contender, const Cell& cell, const TunerChoice& choice) {
        EXPECT_TRUE(choice.protocol != nccl::kLl128 || contender.adjustments.strictOrdering);
        return ModelTestbed::plainTime(cell) * (choice.protocol == nccl::kLl128 ? 0.5 : 1) *
               (choice.algorithm == nccl::kTree ? 0.5 : 1) *
               (strictWins && contender.adjustments.strictOrdering ? 0.8 : 1);
      };
      const TunerChoice chosen = choiceAt(bed.tune(hosts, 400s), bed, 10);
      EXPECT_EQ(chosen.protocol == nccl::kLl128, strictWins);
      EXPECT_EQ(chosen.algorithm == nccl::kTree, hosts == 5);
    }
}

TEST(Search, LeavesAloneWhatTheUserHasSet) {
  ModelTestbed bed;
  bed.model = [](const Contender& contender, const Cell& cell, auto&) {
    return ModelTestbed::plainTime(cell) * (contender.adjustments.channelCap != 0 ? 0.5 : 1);
  };
  const Tuning tuning = bed.tune(2, 270s, {"NCCL_MAX_NCHANNELS=8"});
  EXPECT_FALSE(tuning.changesAnything());
  EXPECT_EQ(countOf(tuning, Outcome::kOverruled), 2U);
}

TEST(Search, KeepsToItsBudgetEvenIfEveryStockRunHangs) {
  for (const Duration budget : {20s, 60s, 120s, 270s})
    for (const bool stockHangs : {false, true}) {
      ModelTestbed bed;
      bed.model = favouringLlOnFour;
      bed.trouble = [&](const Contender& contender, auto&, auto&) {
        return stockHangs && contender.network != Contender::Network::kPlugin ? std::optional(Trouble::Kind::kHung)
                                                                              : std::nullopt;
      };
      const Tuning tuning = bed.tune(2, budget);
      EXPECT_LE(bed.elapsed(), budget + (stockHangs ? 20s : 1s));
      EXPECT_EQ(tuning.defaults.samples.size(), tuning.cells.size());
      if (budget < 270s) continue;
      EXPECT_EQ(tuning.mishaps.size(), stockHangs ? 3U : 0U) << "each is tried once";
      EXPECT_EQ(choiceAt(tuning, bed, 80), kLlOnFour);
      EXPECT_EQ(countOf(tuning, Outcome::kOutOfTime), 0U);
    }
}

TEST(Search, TriesTheSettingsThoughRanksStartSlowlyAndSaysWhenItCannot) {
  for (const Duration startTime : {6s, 10s}) {
    ModelTestbed bed;
    bed.startTime = startTime;
    bed.model = [](const Contender& contender, const Cell& cell, const TunerChoice& choice) {
      return favouringLlOnFour(contender, cell, choice) * (contender.adjustments.stripeThreshold == 16 << 10 ? 0.8 : 1);
    };
    const Tuning tuning = bed.tune();
    EXPECT_LE(bed.elapsed(), 271s);
    EXPECT_EQ(choiceAt(tuning, bed, 80), kLlOnFour);
    EXPECT_EQ(tuning.tuned.contender.adjustments.stripeThreshold != 0, startTime == 6s);
    EXPECT_EQ(countOf(tuning, Outcome::kOutOfTime), startTime == 6s ? 0U : 6U);
  }
}

TEST(Search, MakesLongRunsThoughOneCollectiveAloneIsSlow) {
  ModelTestbed bed;
  bed.wakingMicroseconds = 1000;
  bed.tune();
  EXPECT_GE(bed.lastOperations.at({Collective::kAllReduce, 10 << 10, Launch::kGraph}), 45U);
}

TEST(Search, RefusesARuleThatLosesInAGraph) {
  ModelTestbed bed;
  bed.model = [](auto&, const Cell& cell, const TunerChoice& choice) {
    return ModelTestbed::plainTime(cell) * (choice != kLlOnFour ? 1 : cell.launch == Launch::kGraph ? 1.1 : 0.6);
  };
  EXPECT_FALSE(bed.tune().changesAnything());
}

TEST(Search, WithdrawsAProfileThatIsSlowerAsAWhole) {
  ModelTestbed bed;
  bed.model = [](const Contender& contender, const Cell& cell, const TunerChoice& choice) {
    return favouringLlOnFour(contender, cell, choice) * (contender.rules.empty() ? 1 : 1.6);
  };
  EXPECT_FALSE(bed.tune().changesAnything());
}

TEST(Search, SaysWhenTheProfileIsFull) {
  ModelTestbed bed;
  const std::vector<uint64_t> sizes = sizesBetween(0, cluster::kLargestCollective);
  bed.model = [&](auto&, const Cell& cell, const TunerChoice& choice) {
    const int best = (std::ranges::find(sizes, cell.bytes) - sizes.begin()) % 2 == 0 ? 4 : 8;
    return ModelTestbed::plainTime(cell) * (choice == TunerChoice{nccl::kRing, nccl::kSimple, best} ? 0.7 : 1);
  };
  const Tuning tuning = bed.tune(2, 600s);
  EXPECT_EQ(countOf(tuning, Outcome::kChosen), kMaxProfileRules);
  EXPECT_EQ(countOf(tuning, Outcome::kNoRoom), 2 * sizes.size() - kMaxProfileRules);
}

TEST(Search, TriesOnlyTheChannelsThatTheUserAllows) {
  ModelTestbed bed;
  bed.model = [](auto&, const Cell& cell, const TunerChoice& choice) {
    return ModelTestbed::plainTime(cell) * (choice.channels == 1 || choice.channels == 8 ? 0.5 : 1);
  };
  EXPECT_FALSE(bed.tune(2, 270s, {"NCCL_MIN_NCHANNELS=2", "NCCL_MAX_NCHANNELS=4"}).changesAnything());
}

TEST(Search, ComparesWithStockOnOneHalfWhereBothFail) {
  ModelTestbed bed;
  bed.trouble = [](const Contender& contender, auto&, auto&) {
    const bool fails = contender.network != Contender::Network::kPlugin && !contender.oneHalf;
    return fails ? std::optional(Trouble::Kind::kFailed) : std::nullopt;
  };
  const Tuning tuning = bed.tune();
  EXPECT_TRUE(std::ranges::any_of(tuning.stock,
                                  [&](const Series& series) { return series.samples.size() == tuning.cells.size(); }));
}

TEST(Search, TurnsCollNetOnOnlyWhereItIsFasterAndAllowed) {
  constexpr TunerChoice kOneStep{nccl::kCollNetChain, nccl::kSimple, 0};
  const auto rulesOn = [](size_t hosts, const Environment& environment = {}, bool stopsStart = false) {
    ModelTestbed bed;
    bed.collNetStopsStart = stopsStart;
    bed.model = [](const Contender& contender, const Cell& cell, const TunerChoice& choice) {
      if (choice.algorithm != nccl::kCollNetChain)
        return ModelTestbed::plainTime(cell) * (choice == kLlOnFour && cell.bytes == 4096 ? 0.7 : 1);
      EXPECT_TRUE(contender.triesCollNet || !contender.rules.empty());
      return ModelTestbed::plainTime(cell) * (cell.bytes >= 20 << 10 ? 0.6 : 1.2);
    };
    const std::vector<ProfileRule> rules = bed.tune(hosts, 400s, environment).tuned.contender.rules;
    EXPECT_EQ(rules.at(0).choice, kLlOnFour);
    return rules;
  };
  EXPECT_EQ(rulesOn(4).at(1), (ProfileRule{Collective::kAllReduce, 17 << 10, 128 << 10, kOneStep}));
  EXPECT_EQ(rulesOn(4).size(), 3U);
  EXPECT_EQ(rulesOn(2).size(), 2U);
  EXPECT_EQ(rulesOn(4, {"NCCL_COLLNET_ENABLE=0"}).size(), 2U);
  EXPECT_EQ(rulesOn(4, {}, true).size(), 2U);
}

TEST(Search, EndsWithOneMessageIfTheDefaultsGiveAWrongValue) {
  ModelTestbed bed;
  bed.trouble = [](auto&, const Cell& cell, auto&) {
    return cell.bytes == 1 << 20 ? std::optional(Trouble::Kind::kWrongValue) : std::nullopt;
  };
  try {
    bed.tune();
    FAIL();
  } catch (const Failure& failure) {
    EXPECT_TRUE(std::string(failure.what())
                    .starts_with("the plugin's defaults (all-reduce of 1 MiB) gave a wrong value: on spark-secret"))
        << failure.what();
  }
}

}  // namespace
}  // namespace spark::tune
