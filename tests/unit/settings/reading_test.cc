#include "settings/reading.h"

#include <gtest/gtest.h>

#include <random>

#include "settings/table.h"
#include "spark/text.h"
#include "tests/tiers/seed.h"

namespace spark {
namespace {

using Origin = SettingValue::Origin;
using Lines = std::vector<std::string>;

Lines textsOf(const std::vector<Warning>& warnings) {
  Lines texts;
  for (const Warning& warning : warnings) texts.push_back(warning.text());
  return texts;
}

Settings readCleanly(const Environment& environment) {
  const Reading reading = readSettings(environment);
  EXPECT_EQ(textsOf(reading.errors), Lines{});
  EXPECT_EQ(textsOf(reading.warnings), Lines{});
  EXPECT_EQ(textsOf(reading.ignored), Lines{});
  return reading.settings;
}

SettingValue valueOf(const std::string& name, const Environment& environment) {
  for (const SettingValue& value : readSettings(environment).values)
    if (value.name == name) return value;
  throw std::out_of_range(name);
}

TEST(Settings, EachVariableReachesItsMember) {
  const Settings settings =
      readCleanly({"NCCL_SPARK_PORTS=a+b, c", "NCCL_SPARK_QPS_PER_HALF=4", "NCCL_SPARK_RELAXED_ORDERING=always",
                   "NCCL_SPARK_CHANNELS=0", "NCCL_SPARK_TUNER=0", "NCCL_SPARK_TCP_FALLBACK=never",
                   "NCCL_SPARK_RECOVERY_TIMEOUT=5", "NCCL_SPARK_STRIPE_THRESHOLD=1M", "NCCL_IB_HCA==mlx5_0:1",
                   "NCCL_IB_GID_INDEX=3", "NCCL_IB_TC=106", "NCCL_IB_SL=2", "NCCL_IB_PKEY=1", "NCCL_IB_TIMEOUT=22",
                   "NCCL_IB_RETRY_CNT=6", "NCCL_IB_DISABLE=1", "NCCL_SOCKET_IFNAME=^docker", "NCCL_HOSTID=left"});
  EXPECT_EQ(settings.ports, (std::vector<Lines>{{"a", "b"}, {"c"}}));
  EXPECT_EQ(settings.qpsPerHalf, 4);
  EXPECT_EQ(settings.relaxedOrdering, RelaxedOrdering::kAlways);
  EXPECT_EQ(settings.channels, 0);
  EXPECT_FALSE(settings.tuner);
  EXPECT_EQ(settings.tcpFallback, TcpFallback::kNever);
  EXPECT_EQ(settings.recoveryTimeout, 5s);
  EXPECT_EQ(settings.stripeThreshold, 1U << 20);
  EXPECT_EQ(settings.ibHca, "=mlx5_0:1");
  EXPECT_EQ(settings.gidIndex, 3);
  EXPECT_EQ(settings.trafficClass, 106);
  EXPECT_EQ(settings.serviceLevel, 2);
  EXPECT_EQ(settings.pkeyIndex, 1);
  EXPECT_EQ(settings.ackTimeout, 22);
  EXPECT_EQ(settings.retryCount, 6);
  EXPECT_TRUE(settings.ibDisable);
  EXPECT_EQ(settings.socketInterfaces, "^docker");
  EXPECT_EQ(settings.hostId, "left");
}

TEST(Settings, SpellingsOfOneValueReadAlike) {
  struct Case {
    std::string name, meaning;
    Lines spellings;
  };
  for (const Case& each : std::vector<Case>{
           {"NCCL_SPARK_TUNER", "1", {"1", "true", "ON", " Yes ", "\"1\"", "'on'\r"}},
           {"NCCL_SPARK_TUNER", "0", {"0", "False", "off", "NO", "0\r"}},
           {"NCCL_SPARK_CHANNELS", "16", {"16", "016", "\" 16 \""}},
           {"NCCL_SPARK_TCP_FALLBACK", "always", {"Always", "1", "on"}},
           {"NCCL_SPARK_TCP_FALLBACK", "never", {"NEVER", "0", "false"}},
           {"NCCL_SPARK_STRIPE_THRESHOLD", "64KiB", {"65536", "64K", "64k", "64KB", "64KiB", "64 kib", "0.0625M"}},
           {"NCCL_SPARK_STRIPE_THRESHOLD", "auto", {"AUTO", "0"}},
           {"NCCL_SPARK_RECOVERY_TIMEOUT",
            "90s",
            {"90", "90s", "90 sec", "1.5m", "90000ms", "0.025h", "1m30s", "90secs", "1 min 30 sec", "0h1m30s"}},
           {"NCCL_SPARK_RECOVERY_TIMEOUT", "500ms", {"0.5", ".5s"}},
           {"NCCL_SPARK_PORTS", "a+B,c+d", {"a+B,c+d", "'a + B , c+d'\r"}},
           {"NCCL_IB_TC", "106", {"106", "0x6a", "0152", " 106\r"}},
           {"NCCL_IB_GID_INDEX", "", {"-1"}},
       })
    for (const std::string& spelling : each.spellings) {
      const SettingValue value = valueOf(each.name, {each.name + "=" + spelling});
      EXPECT_EQ(value.value, each.meaning) << each.name << "=" << spelling;
      EXPECT_EQ(value.origin, Origin::kEnvironment) << each.name << "=" << spelling;
    }
}

TEST(Settings, EmptyMeansUnset) {
  for (const Setting& setting : settingsTable())
    for (const char* empty : {"", " ", "\"\"", "\r"}) {
      const SettingValue value = valueOf(setting.name, {setting.name + "=" + empty});
      EXPECT_EQ(value.value, setting.defaultValue()) << setting.name;
      EXPECT_EQ(value.origin, Origin::kDefault) << setting.name;
    }
}

TEST(Settings, BadValueNamesVariableValueAndWhatIsAllowed) {
  EXPECT_EQ(textsOf(readSettings({"NCCL_SPARK_QPS_PER_HALF=9"}).errors),
            Lines{"NCCL_SPARK_QPS_PER_HALF=9 is not allowed. Fix: unset it, or use a whole number from 1 to 8"});
  for (const std::string assignment : {"QPS_PER_HALF=0",
                                       "QPS_PER_HALF=1.5",
                                       "QPS_PER_HALF=4294967297",
                                       "CHANNELS=-1",
                                       "CHANNELS=65",
                                       "CHANNELS=8x",
                                       "CHANNELS=99999999999999999999999",
                                       "TUNER=2",
                                       "RELAXED_ORDERING=sometimes",
                                       "RECOVERY_TIMEOUT=nan",
                                       "RECOVERY_TIMEOUT=25h",
                                       "RECOVERY_TIMEOUT=1e3",
                                       "RECOVERY_TIMEOUT=s",
                                       "RECOVERY_TIMEOUT=1m30",
                                       "RECOVERY_TIMEOUT=30s1m",
                                       "STRIPE_THRESHOLD=64",
                                       "STRIPE_THRESHOLD=2G",
                                       "STRIPE_THRESHOLD=1.2.3K",
                                       "STRIPE_THRESHOLD=64Q",
                                       "PORTS=a+b+c",
                                       "PORTS=a+a",
                                       "PORTS=a+b,b+c",
                                       "PORTS=a+",
                                       "PORTS=a,,b",
                                       "PORTS=a b",
                                       "PORTS=a+b;c+d"}) {
    const std::string entry = "NCCL_SPARK_" + assignment;
    const Reading reading = readSettings({entry});
    ASSERT_EQ(reading.errors.size(), 1U) << entry;
    EXPECT_TRUE(reading.errors[0].problem.starts_with(entry + " is not allowed")) << reading.errors[0].text();
    EXPECT_EQ(valueOf(entry.substr(0, entry.find('=')), {entry}).origin, Origin::kRejected);
  }
}

TEST(Settings, BadValueOfNcclsOwnKeepsTheDefaultAndIsNotFatal) {
  const Reading reading = readSettings({"NCCL_IB_GID_INDEX=auto", "NCCL_IB_TIMEOUT=32", "NCCL_IB_TC=-7"});
  EXPECT_EQ(textsOf(reading.errors), Lines{});
  EXPECT_EQ(reading.ignored.size(), 3U);
  EXPECT_EQ(reading.settings.gidIndex, std::nullopt);
  EXPECT_EQ(reading.settings.ackTimeout, 20);
  EXPECT_EQ(reading.settings.trafficClass, std::nullopt);
}

TEST(Settings, NcclsRelaxedOrderingAppliesUnlessOursIsSet) {
  EXPECT_EQ(readCleanly({"NCCL_IB_PCI_RELAXED_ORDERING=1"}).relaxedOrdering, RelaxedOrdering::kAuto);
  EXPECT_EQ(readCleanly({"NCCL_IB_PCI_RELAXED_ORDERING=0"}).relaxedOrdering, RelaxedOrdering::kNever);
  EXPECT_EQ(valueOf("NCCL_SPARK_RELAXED_ORDERING", {"NCCL_IB_PCI_RELAXED_ORDERING=0"}).origin, Origin::kImplied);
  EXPECT_EQ(readCleanly({"NCCL_SPARK_RELAXED_ORDERING=auto", "NCCL_IB_PCI_RELAXED_ORDERING=0"}).relaxedOrdering,
            RelaxedOrdering::kAuto);
}

TEST(Settings, UnknownNameGetsTheNearestRealOne) {
  for (const auto& [typed, meant] : {std::pair<std::string, std::string>{"CHANELS", "CHANNELS"},
                                     {"NCHANNELS", "CHANNELS"},
                                     {"QPS", "QPS_PER_HALF"},
                                     {"QP_PER_HALVES", "QPS_PER_HALF"},
                                     {"tuner", "TUNER"}})
    EXPECT_EQ(textsOf(readSettings({"NCCL_SPARK_" + typed + "=1"}).warnings),
              Lines{"NCCL_SPARK_" + typed +
                    " is not a setting and is ignored. Fix: unset it, or correct its name. The most similar setting is "
                    "NCCL_SPARK_" +
                    meant});
  readCleanly({"NCCL_IB_MTU=5", "NCCL_SPARKLE=1", "NCCL_SPARK_EMPTY=", "NCCL_SPARK_TUNER", "", "="});
}

TEST(Settings, AnyTextGivesShortPrintableMessagesAndValuesThatReadBack) {
  const std::vector<Setting> table = settingsTable();
  const std::string alphabet = "0123456789.-+, kKmsh\"\x1b\n\xff";
  std::mt19937 random(test::firstSeed());
  for (size_t round = 0; round < 1000; ++round) {
    const std::string& name = table[round % table.size()].name;
    std::string entry = name + "=";
    for (size_t length = round % 97 == 0 ? 5000 : random() % 5; length > 0; --length)
      entry += alphabet[random() % alphabet.size()];

    const Reading reading = readSettings({entry});
    const std::string said = join(textsOf(reading.errors), "") + join(textsOf(reading.ignored), "");
    EXPECT_EQ(said, printable(said));
    EXPECT_LT(said.size(), 300U);
    const std::string shown = reading.values[round % table.size()].value;
    EXPECT_EQ(valueOf(name, {name + "=" + shown}).value, shown) << entry;
  }
}

}  // namespace
}  // namespace spark
