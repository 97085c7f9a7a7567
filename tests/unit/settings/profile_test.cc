#include "settings/profile.h"

#include <gtest/gtest.h>

#include <random>

#include "settings/reading.h"
#include "spark/failure.h"
#include "spark/hash.h"
#include "spark/text.h"
#include "tests/support/temporary_folder.h"
#include "tests/tiers/seed.h"

namespace spark {
namespace {

// Users have stored lines like this, so it is never edited.
const std::string kFormat1 =
    "spark1/ranks4/nccl2.30.7/image/ring.2x200G/cap16/stripe16K/onehalf/strict/ar69K-87K.ring.ll.2/"
    "ag1M-256M.tree.ll128.16/8ece377b";

std::string signedLine(const std::string& fields) { return fields + format("/%08x", fnv1a(fields)); }

std::string refusalOf(const std::string& text) {
  const Reading reading = readSettings({"NCCL_SPARK_PROFILE=" + text});
  EXPECT_EQ(reading.settings.profile, "");
  return reading.errors.empty() ? "" : reading.errors[0].text();
}

bool has(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }

TEST(Profile, OfFormat1IsReadWhole) {
  const Profile expected{4,
                         {2, 30, 7},
                         true,
                         "ring",
                         "2x200G",
                         {16, 16 << 10, true, true},
                         {{nccl::Collective::kAllReduce, 69 << 10, 87 << 10, {nccl::kRing, nccl::kLl, 2}},
                          {nccl::Collective::kAllGather, 1 << 20, 256 << 20, {nccl::kTree, nccl::kLl128, 16}}}};
  EXPECT_EQ(parseProfile(kFormat1), expected);
  EXPECT_EQ(expected.text(), kFormat1);
}

TEST(Profile, ReadsTheSameHoweverItWasPasted) {
  std::string utf16 = "\xff\xfe", upper;
  for (const char letter : kFormat1 + "\r\n") {
    utf16 += {letter, '\0'};
    upper += static_cast<char>(std::toupper(letter));
  }
  for (const std::string& pasted :
       {"\"" + kFormat1 + "\"", "  '" + kFormat1 + "' \r\n", "\xef\xbb\xbf" + kFormat1 + "\r\n",
        "\xe2\x80\x9c" + kFormat1 + "\xe2\x80\x9d", "export NCCL_SPARK_PROFILE=\"" + kFormat1 + "\"",
        kFormat1.substr(0, 50) + " \\\r\n  " + kFormat1.substr(50), "`" + kFormat1 + "`", utf16, upper})
    EXPECT_EQ(parseProfile(pasted).text(), kFormat1) << printable(pasted);
}

TEST(Profile, ThatIsCutShortOrChangedAnywhereIsRefusedByName) {
  for (size_t at = 1; at < kFormat1.size(); at++) {
    std::string changed = kFormat1;
    changed[at] = changed[at] == '0' ? '1' : '0';
    for (const std::string& text : {kFormat1.substr(0, at), changed}) {
      const std::string refusal = refusalOf(text);
      EXPECT_TRUE(refusal.starts_with("NCCL_SPARK_PROFILE=s") && has(refusal, "is damaged")) << text << ": " << refusal;
    }
  }
}

TEST(Profile, WithARightChecksumMustStillMakeSense) {
  const std::string head = "spark1/ranks2/nccl2.30.7/pair.1x200g";
  EXPECT_NO_THROW(parseProfile(signedLine(head)));
  std::string tooMany;
  for (size_t rule = 0; rule <= kMaxProfileRules; rule++) tooMany += "/ar1-2.ring.ll.1";
  for (const std::string& tail : {std::string("/cap0"),
                                  {"/cap65"},
                                  {"/stripe1"},
                                  {"/turbo"},
                                  {"/strict/strict"},
                                  {"/ranks3"},
                                  {"/ar8k-4k.ring.ll.2"},
                                  {"/ar4k-8k.pat.ll.2"},
                                  {"/ar4k-8k.ring.ll"},
                                  {"/ar4k-8k.ring.ll.65"},
                                  tooMany})
    EXPECT_TRUE(has(refusalOf(signedLine(head + tail)), "is damaged")) << tail;
  EXPECT_TRUE(has(refusalOf(signedLine("spark1/nccl2.30.7/pair.1x200g")), "is damaged"));
}

TEST(Profile, OfANewerFormatIsRefusedAsSuch) {
  EXPECT_TRUE(
      has(refusalOf("spark2/anything"), "is from a newer spark-net: it has format 2, and this release reads format 1"));
}

TEST(Profile, AnyThatTuneCanMakeFitsAndReadsBack) {
  std::mt19937_64 random(test::firstSeed());
  for (int round = 0; round < 200; round++) {
    Profile profile = parseProfile(kFormat1);
    profile.rules.resize(round == 0 ? kMaxProfileRules : random() % kMaxProfileRules);
    for (ProfileRule& rule : profile.rules) {
      const size_t kib = round == 0 ? 32767 : random() % 32768;
      rule = {nccl::Collective::kAllGather, kib << 10, (2 * kib + 1) << 10, {nccl::kRing, nccl::kSimple, 16}};
    }
    EXPECT_EQ(parseProfile(profile.text()), profile);
  }
}

TEST(Profile, GivesWayToEachOfTheUsersOwnSettings) {
  const auto left = [](const Environment& environment) {
    return inForce(parseProfile(kFormat1), environment, readSettings(environment).settings);
  };
  EXPECT_EQ(left({"NCCL_MAX_NCHANNELS=+8", "NCCL_SPARK_CHANNELS="}), parseProfile(kFormat1));
  for (const char* variable :
       {"NCCL_SPARK_CHANNELS=8", "NCCL_MAX_NCHANNELS=4", "NCCL_MIN_CTAS=2", "NCCL_SPARK_TUNER=0"})
    EXPECT_EQ(left({variable}).adjustments.channelCap, 0) << variable;
  EXPECT_EQ(left({"NCCL_SPARK_STRIPE_THRESHOLD=auto"}).adjustments.stripeThreshold, 0U);
  for (const char* relaxed :
       {"NCCL_SPARK_RELAXED_ORDERING=auto", "NCCL_SPARK_RELAXED_ORDERING=always", "NCCL_IB_PCI_RELAXED_ORDERING=1"}) {
    EXPECT_FALSE(left({relaxed}).adjustments.strictOrdering);
    EXPECT_EQ(left({relaxed}).rules.size(), 1U) << "LL128 stays out on relaxed memory";
  }
  EXPECT_EQ(left({"NCCL_SPARK_RELAXED_ORDERING=never"}).rules.size(), 2U);
  for (const auto& [variables, channels] :
       {std::pair{Environment{"NCCL_MAX_NCHANNELS=4"}, 2}, {{"NCCL_MIN_NCHANNELS=16"}, 16}}) {
    ASSERT_EQ(left(variables).rules.size(), 1U) << variables[0];
    EXPECT_EQ(left(variables).rules[0].choice.channels, channels);
  }
  EXPECT_EQ(left({"NCCL_CUMEM_ENABLE=0"}).adjustments, (Adjustments{.channelCap = 16, .strictOrdering = true}));
}

TEST(SavedProfile, StandsInForTheVariableAndIsNamedWhenDamaged) {
  const support::TemporaryFolder home;
  const auto read = [&](Environment environment) {
    environment.push_back("HOME=" + home.path());
    return readSettings(environment, findSavedProfile(environment));
  };
  EXPECT_EQ(read({}).settings.profile, "");
  home.write(".config/spark-net/profile", kFormat1 + "\r\n");
  EXPECT_EQ(read({}).settings.profile, kFormat1);
  EXPECT_EQ(read({"NCCL_SPARK_PROFILE="}).settings.profile, kFormat1);
  EXPECT_EQ(read({"NCCL_SPARK_PROFILE=none"}).settings.profile, "");
  EXPECT_EQ(read({"XDG_CONFIG_HOME=" + home.path()}).settings.profile, "");

  home.write(".config/spark-net/profile", kFormat1.substr(0, 40));
  EXPECT_TRUE(read({}).errors.at(0).problem.starts_with("the profile saved in " + home.path() +
                                                        "/.config/spark-net/profile is damaged"));
  EXPECT_EQ(read({"NCCL_SPARK_PROFILE=" + kFormat1}).errors.size(), 0U);
}

}  // namespace
}  // namespace spark
