// What `tune` prints, and what `doctor` says of a profile.
#include "tools/tune/result.h"

#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/tools/cluster/recorded.h"
#include "tests/tools/tune/model_testbed.h"
#include "tools/cluster/judging.h"
#include "tools/tune/agent_testbed.h"
#include "tools/tune/rank_keeper.h"

namespace spark::tune {
namespace {

using cluster::Recorded;
using test::says;

// Stock takes twice the plugin's time as installed and 1.25 times at its best, but with LL it is faster at 40 KiB.
Result modelResult(bool stockFails = false) {
  ModelTestbed bed(1, {});
  bed.model = [](const Contender& contender, const Cell& cell, auto&) {
    if (contender.network == Contender::Network::kPlugin) return 40.0;
    if (contender.network == Contender::Network::kStockAsInstalled) return 80.0;
    return cell.bytes == 40 << 10 && contender.name.ends_with("and LL") ? 32.0 : 50.0;
  };
  bed.trouble = [&](const Contender& contender, auto&, auto&) {
    const bool fails = contender.oneHalf || (stockFails && contender.network != Contender::Network::kPlugin);
    return fails ? std::optional(Trouble::Kind::kFailed) : std::nullopt;
  };
  return {.survey = Recorded::pair().survey(),
          .facts = {"NVIDIA GB10", 13000, 23007, "/home/secret/libnccl.so.2"},
          .image = "registry.secret.example/vllm",
          .tuning = bed.tune(),
          .profile = {2, {2, 30, 7}, true, "pair", "1x200G"}};
}

std::string textOf(const Result& result) {
  std::ostringstream text;
  printResult({text, text}, result);
  return text.str();
}

TEST(TuneResult, ComparesWithStockAtItsBestAndSaysWhereThatIsFaster) {
  const Result result = modelResult();
  EXPECT_TRUE(
      says(textOf(result),
           {"30 KiB   50.0 us     40.0 us  0.80    50.0 us  40.0 us  0.80    0.90 ms\n",
            "40 KiB   32.0 us     40.0 us  1.25 !  32.0 us  40.0 us  1.25 !  -0.72 ms\n",
            "Stock NCCL is faster in 4 of 88 cases", "Saved is calculated", "ratio to stock NCCL as installed is 0.50",
            "A run of stock NCCL with 8 channels and LL on one half (all-reduce of 4 KiB) failed: on spark-secret",
            "NCCL_SPARK_PROFILE=spark1/ranks2/nccl2.30.7/image/pair.1x200G/"}));
  const Json times = toJson(result)["times"];
  ASSERT_EQ(times.size(), 88U);
  const Json& at40 =
      *std::find_if(times.begin(), times.end(), [](const Json& each) { return each["bytes"] == 40 << 10; });
  EXPECT_EQ(at40["stock_best"], "stock NCCL with 8 channels and LL");
  EXPECT_EQ(at40["stock_is_faster"], true);
  EXPECT_EQ(at40["stock_installed_us"], 80);
  EXPECT_GE(at40["runs_us"]["the plugin's defaults"].size(), 3U);
}

TEST(TuneResult, WithNoStockRunIsStillAResult) {
  const Result result = modelResult(true);
  EXPECT_TRUE(says(textOf(result), {"No run of stock NCCL finished", "40.0 us"}));
  EXPECT_TRUE(result.sound());
  EXPECT_TRUE(toJson(result)["times"][0]["ratio"].is_null());
  EXPECT_TRUE(says(plotAsSvg(result), {"in microseconds", "</svg>"}));
  EXPECT_FALSE(says(plotAsSvg(result), {"nan"}));
}

TEST(TuneResult, IsSoundUnlessThePluginGaveAWrongValue) {
  Result result = modelResult();
  result.tuning.mishaps = {{"stock", {Trouble::Kind::kWrongValue}, Contender::Network::kStockAsInstalled}};
  EXPECT_TRUE(result.sound());
  result.tuning.mishaps[0].network = Contender::Network::kPlugin;
  EXPECT_FALSE(result.sound());
}

TEST(TuneResult, TellsNoiseFromARealDifference) {
  for (const double stocksShare : {1.0, 0.8}) {
    size_t cells = 0, clear = 0;
    for (uint64_t seed = 1; seed <= 20; seed++) {
      ModelTestbed bed(seed, {0.04, 0.02, 0});
      bed.model = [&](const Contender& contender, const Cell& cell, auto&) {
        return ModelTestbed::plainTime(cell) * (contender.network == Contender::Network::kPlugin ? 1 : stocksShare);
      };
      const Tuning tuning = bed.tune();
      for (const Cell& cell : tuning.cells) clear += Row(tuning, cell).withinNoise() ? 0 : 1;
      cells += tuning.cells.size();
    }
    EXPECT_NEAR(static_cast<double>(clear) / static_cast<double>(cells), stocksShare == 1 ? 0 : 1, 0.06);
  }
  const Tuning oneRound = ModelTestbed().tune(2, 18s);
  EXPECT_TRUE(Row(oneRound, oneRound.cells[0]).withinNoise()) << "the noise is not known";
}

TEST(TuneResult, SaysWhenNoRunCouldKeepTheCpusQuickToWake) {
  Result result = modelResult();
  EXPECT_FALSE(says(textOf(result), {"out of deep idle states"}));
  result.diagnosis.findings = {{.cause = Cause::kCpuLatencyDenied}};
  EXPECT_TRUE(says(textOf(result), {"out of deep idle states"}));
}

TEST(TuneInAnImage, TakesNoSettingFromTheHostsFiles) {
  const Examination host{.variables = {{{"NCCL_PROTO", "LL", "/etc/nccl.conf"}, {"NCCL_ALGO", "Ring"}}}};
  EXPECT_EQ(environmentOfRank(host, {.image = "vllm"}), Environment{"NCCL_ALGO=Ring"});
  EXPECT_EQ(environmentOfRank(host, {}).size(), 2U);
}

TEST(TuneResult, HasAPointInThePlotForEveryCell) {
  const std::string svg = plotAsSvg(modelResult());
  size_t points = 0;
  for (size_t at = 0; (at = svg.find("<circle", at + 1)) != std::string::npos;) points++;
  EXPECT_EQ(points, 88U);
}

TEST(TuneReport, HasNoNameAddressPathOrValue) {
  Result result = modelResult();
  for (cluster::SurveyedHost& host : result.survey.hosts) {
    host.name = host.summary.name = host.examination.host.name = "secret-" + host.name;
    host.examination.variables = {{"NCCL_SPARK_secret", kWithheld},
                                  {"NCCL_SOCKET_IFNAME", "secret", "/home/secret/.nccl.conf"}};
  }
  result.diagnosis = cluster::judgeSurvey(result.survey);
  const std::string report = reportText(result);
  EXPECT_TRUE(says(report, {"host1 port 0  ======  host2 port 0", "2.30.7, in a container", "NCCL_SOCKET_IFNAME",
                            "1.25 !", "advice setting-unknown on host1, host2",
                            "one half (all-reduce of 4 KiB) failed.", "NCCL_SPARK_PROFILE=spark1/"}));
  for (const char* withheld : {"secret", "192.", "fe80"}) EXPECT_FALSE(says(report, {withheld})) << report;
}

// The evidence of each finding with that cause.
std::string evidenceOf(const std::string& cause, cluster::Survey survey, const std::vector<Profile>& profiles,
                       const LibraryFacts& libraries = {}) {
  for (size_t host = 0; host < survey.hosts.size(); host++) {
    survey.hosts[host].examination.variables = {{kProfileVariable, profiles.at(host % profiles.size()).text()}};
    survey.hosts[host].examination.libraries = libraries;
  }
  std::string evidence;
  for (const Finding& finding : cluster::judgeSurvey(survey).findings)
    if (finding.id() == cause) evidence += finding.evidence + "\n";
  return evidence;
}

TEST(DoctorOnProfiles, SaysWhenOneWasMadeForAnotherNcclOrCabling) {
  const cluster::Survey pair = Recorded::pair().survey(), ring = Recorded::ring({0, 1, 2, 3}).survey();
  Profile profile{2, {2, 30, 7}, false, "pair", "1x200G"};
  const LibraryFacts same{.nccl = {{"/a", "2.28.9"}, {"/b", "2.30.7"}}}, other{.nccl = {{"/a", "2.32.3"}}};
  EXPECT_EQ(evidenceOf("profile-stale", pair, {profile}, same), "");
  EXPECT_TRUE(
      says(evidenceOf("profile-stale", pair, {profile}, other), {"with NCCL 2.30.7, but this host has NCCL 2.32.3"}));
  EXPECT_TRUE(says(evidenceOf("profile-stale", ring, {profile}), {"this host has 2x200G up"}));
  EXPECT_TRUE(says(evidenceOf("profile-stale", ring, {{3, {}, true, "ring", "2x200G"}}),
                   {"on 3 hosts (cabling: ring), but these are 4 (cabling: ring)"}));
  EXPECT_EQ(evidenceOf("profile-stale", ring, {{2, {}, true, "pair", "mixed"}}), "") << "TP=2 on four unlike hosts";

  profile.inImage = true;
  EXPECT_EQ(evidenceOf("profile-stale", pair, {profile}, other), "") << "the host's NCCL is not the image's";
  EXPECT_NE(evidenceOf("profile-stale", pair, {profile}, {.nccl = {{"/a", "2.32.3", true}}}), "");
  EXPECT_TRUE(says(evidenceOf("profile-stale", ring, {{4, {}, true, "switch", "2x200G"}}), {"(cabling: switch)"}));
}

TEST(DoctorOnProfiles, NamesHostsWhoseProfilesDiffer) {
  const Profile one{2, {2, 30, 7}, false, "pair", "1x200G"},
      other{2, {2, 30, 7}, false, "pair", "1x200G", {.channelCap = 4}};
  EXPECT_TRUE(
      says(evidenceOf("settings-mismatch", Recorded::pair().survey(), {one, other}),
           {format("ends in %08x on spark1", one.checksum()), format("ends in %08x on spark2", other.checksum())}));
}

TEST(RankFailure, QuotesThePluginsWholeWarningEvenIfItsFixNamesTheCommand) {
  const std::string end = "no path. Fix: run spark-net doctor. [no-path]";
  const std::string warning = "spark-net 2026-01-02T03:04:05.678Z spark-a: " + end;
  EXPECT_EQ(lastWarningIn("something of NCCL's " + warning), warning);
  EXPECT_EQ(lastWarningIn(end), "..." + end);
  EXPECT_EQ(lastWarningIn("something of NCCL's"), "");
}

}  // namespace
}  // namespace spark::tune
