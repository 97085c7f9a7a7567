// Orders carried out on a folder that stands for a host's root. No program is run; the lab runs the real ones.
#include <gtest/gtest.h>

#include <filesystem>

#include "spark/failure.h"
#include "tests/support/temporary_folder.h"
#include "tests/unit/topology/hosts.h"
#include "tools/setup/host_setup.h"
#include "tools/whole_files.h"

namespace spark::setup {
namespace {

namespace fs = std::filesystem;
using OrderStep = cluster::SetupOrder::Step;
using test::Names;
using test::says;

constexpr const char* kLasting = "etc/netplan/91-spark-net-setup.yaml";
constexpr const char* kProfiles = "run/NetworkManager/system-connections/";
constexpr const char* kOnTrial = "run/netplan/91-spark-net-setup.yaml";

class SetupOnHost : public testing::Test {
 protected:
  SetupOnHost() {
    for (const char* folder : {"sys/class/net/eth1", "usr/bin", "dev", "run/netplan", "var/lib"})
      fs::create_directories(root.path() + "/" + folder);
    root.write("sys/class/net/eth1/mtu", "1500\n");
    root.write("sys/class/net/eth1/flags", "0x1002\n");
    root.write("usr/bin/spark-net", "an older build");
    root.write("dev/cpu_dma_latency", "");
    fs::permissions(root.path() + "/dev/cpu_dma_latency", static_cast<fs::perms>(0600));
  }

  cluster::SetupReport obey(OrderStep step) {
    const auto run = [this](const std::vector<std::string>& words) {
      ran += words[0] == "netplan" ? "netplan " + words[1] + "\n" : join(words, " ") + "\n";
      if (words[0] == "netplan" && withNetworkManager) generateInto(words.back());
      if (!failing.empty() && join(words, " ").starts_with(failing)) throw Failure(Failure::Kind::kSystem, "it failed");
    };
    return obeyOrder({step, plan, 60s, getgid()}, {"command", "library"}, root.path(),
                     {run, [this] { ran += "watchdog\n"; }});
  }

  static void generateInto(const std::string& scratch) {
    fs::create_directories(scratch + "/" + kProfiles);
    for (const char* name : {"eth0", "eth1"})
      replaceWholeFile(format("%s/%snetplan-%s.nmconnection", scratch.c_str(), kProfiles, name), "new", 0600);
  }

  // Every name, mode and byte.
  std::map<std::string, std::string> tree() const {
    std::map<std::string, std::string> entries;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root.path()))
      entries[entry.path()] = format("%o ", static_cast<unsigned>(entry.status().permissions())) +
                              (entry.is_directory() ? "" : readWholeFile(entry.path()).value());
    return entries;
  }

  bool has(const std::string& path) const { return fs::exists(root.path() + "/" + path); }

  const support::TemporaryFolder root;
  cluster::HostPlan plan{
      "/usr/bin/spark-net", "/usr/local/lib/libnccl-net-spark.so", {{"eth1", "192.0.2.1/24", 9000}}, true, true};
  std::string ran;
  std::string failing;
  bool withNetworkManager = false;
};

TEST_F(SetupOnHost, UndoRestoresEveryByteAfterAnyNumberOfRuns) {
  const auto before = tree();
  EXPECT_EQ(obey(OrderStep::kInspect).filesToWrite.size(), 4U);
  EXPECT_EQ(tree(), before);
  for (const char* address : {"192.0.2.1/24", "198.51.100.1/24"}) {
    plan.interfaces[0].address = address;
    EXPECT_TRUE(obey(OrderStep::kApply).trialOpen);
    obey(OrderStep::kConfirm);
  }
  EXPECT_TRUE(says(root.read(kLasting), {"eth1:", "addresses: [192.0.2.1/24, 198.51.100.1/24]", "mtu: 9000"}));
  EXPECT_EQ(root.read("usr/bin/spark-net"), "command");
  EXPECT_EQ(obey(OrderStep::kInspect).filesToWrite, Names{});

  ran.clear();
  for (const OrderStep step : {OrderStep::kUndoNetwork, OrderStep::kConfirm, OrderStep::kUndoFiles}) obey(step);
  EXPECT_EQ(tree(), before);
  EXPECT_TRUE(
      says(ran, {"ip address delete 198.51.100.1/24 dev eth1", "dev eth1 mtu 1500", "dev eth1 down", "ldconfig"}));
}

TEST_F(SetupOnHost, ANetworkChangeIsWatchedBeforeItIsMadeAndIsNotKeptUnconfirmed) {
  plan = {.interfaces = plan.interfaces};
  const auto before = tree();
  obey(OrderStep::kApply);
  EXPECT_EQ(ran,
            "watchdog\nnetplan generate\nip link set dev eth1 up mtu 9000\nip address replace 192.0.2.1/24 dev eth1\n");
  EXPECT_TRUE(has(kOnTrial) && !has(kLasting)) << "a reboot would end it";
  obey(OrderStep::kRollBack);
  EXPECT_EQ(tree(), before);
  EXPECT_THROW(obey(OrderStep::kConfirm), Failure);
}

TEST_F(SetupOnHost, ARollbackKeepsWhatWasConfirmedEarlier) {
  obey(OrderStep::kApply);
  obey(OrderStep::kConfirm);
  const auto confirmed = tree();
  plan.interfaces = {{"eth1", "198.51.100.1/24"}};
  for (const OrderStep step : {OrderStep::kApply, OrderStep::kUndoNetwork}) {
    obey(step);
    ran.clear();
    obey(OrderStep::kRollBack);
    EXPECT_EQ(tree(), confirmed);
    EXPECT_TRUE(says(ran, {"ip address replace 192.0.2.1/24"}) && !says(ran, {"delete 192.0.2.1"})) << ran;
  }
}

TEST_F(SetupOnHost, AStepThatFailsIsRolledBackAtOnce) {
  for (const char* command : {"netplan", "ip link", "ip address"}) {
    failing = command;
    ran.clear();
    EXPECT_THROW(obey(OrderStep::kApply), Failure);
    EXPECT_FALSE(has(kOnTrial) || obey(OrderStep::kInspect).trialOpen);
    EXPECT_TRUE(says(ran, {"dev eth1 mtu 1500"}));
  }
}

// With the trial's profile left in place, the network manager would put the trial's addresses back.
TEST_F(SetupOnHost, ARollbackRestoresTheProfilesEvenIfNetplanNoLongerWorks) {
  withNetworkManager = true;
  fs::create_directories(root.path() + "/" + kProfiles);
  for (const bool hadProfile : {false, true}) {
    if (hadProfile) root.write(kProfiles + std::string("netplan-eth1.nmconnection"), "the user's");
    const auto before = tree();
    failing.clear();
    for (const char* address : {"192.0.2.1/24", "198.51.100.1/24"}) {
      plan = {.interfaces = {{"eth1", address}}};
      obey(OrderStep::kApply);
    }
    failing = "netplan";
    ran.clear();
    obey(OrderStep::kRollBack);
    EXPECT_EQ(tree(), before);
    EXPECT_TRUE(says(ran, {"nmcli connection reload", "ip address delete 192.0.2.1/24"})) << ran;
  }
}

TEST_F(SetupOnHost, ARollbackThatCannotWriteAProfileStillTakesTheAddressBackAndCanBeRepeated) {
  withNetworkManager = true;
  const std::string profile = kProfiles + std::string("netplan-eth1.nmconnection");
  fs::create_directories(root.path() + "/" + kProfiles);
  root.write(profile, "the user's");
  obey(OrderStep::kApply);
  fs::remove(root.path() + "/" + profile);
  fs::create_directory(root.path() + "/" + profile);
  EXPECT_THROW(obey(OrderStep::kRollBack), Failure);
  EXPECT_TRUE(says(ran, {"ip address delete 192.0.2.1/24"})) << ran;

  fs::remove(root.path() + "/" + profile);
  EXPECT_FALSE(obey(OrderStep::kRollBack).trialOpen);
  EXPECT_EQ(root.read(profile), "the user's");
}

TEST_F(SetupOnHost, OnlyAnInterfaceThatGetsAnAddressIsRestarted) {
  withNetworkManager = true;
  plan.interfaces = {{"eth1", "", 9000}};
  obey(OrderStep::kApply);
  EXPECT_TRUE(says(ran, {"nmcli connection reload"}) && !says(ran, {"connection up"})) << ran;
  plan.interfaces = {{"eth1", "192.0.2.1/24"}};
  obey(OrderStep::kApply);
  EXPECT_TRUE(says(ran, {"connection up netplan-eth1"}));
  EXPECT_TRUE(has(kProfiles + std::string("netplan-eth1.nmconnection")));
  EXPECT_FALSE(has(kProfiles + std::string("netplan-eth0.nmconnection")) || says(ran, {"eth0"}) ||
               says(ran, {"networkd"}));
}

TEST_F(SetupOnHost, AnInterfaceThatIsOnlyBroughtUpKeepsItsOwnProfile) {
  plan.interfaces = {{"eth1"}};
  obey(OrderStep::kApply);
  EXPECT_TRUE(says(ran, {"ip link set dev eth1 up"}));
  EXPECT_FALSE(says(root.read(kOnTrial), {"eth1"}));
}

TEST_F(SetupOnHost, AnEditToItsNetplanFileIsNeverLost) {
  obey(OrderStep::kApply);
  obey(OrderStep::kConfirm);
  root.write(kLasting, root.read(kLasting) + "      routes: []\n");
  const auto edited = tree();
  for (const OrderStep step : {OrderStep::kApply, OrderStep::kUndoNetwork}) EXPECT_THROW(obey(step), Failure);
  EXPECT_EQ(tree(), edited);
}

TEST_F(SetupOnHost, UndoLeavesWhatSomethingElseHasWrittenSince) {
  plan.interfaces.clear();
  obey(OrderStep::kApply);
  root.write("usr/bin/spark-net", "from a package");
  EXPECT_EQ(obey(OrderStep::kUndoFiles).filesLeft, Names{"/usr/bin/spark-net"});
  EXPECT_EQ(root.read("usr/bin/spark-net"), "from a package");
  EXPECT_FALSE(has("usr/local"));
}

TEST_F(SetupOnHost, ANameCannotAddToTheNetplanFile) {
  for (const cluster::InterfaceChange& bad :
       {cluster::InterfaceChange{"eth1/../eth1"}, {"eth9"}, {"eth1", "1]\n  x: ["}}) {
    plan = {.interfaces = {bad}};
    EXPECT_THROW(obey(OrderStep::kApply), Failure);
  }
  EXPECT_EQ(ran, "");
}

TEST_F(SetupOnHost, AJournalOfFormat1OpensAndAnotherIsRefusedByName) {
  fs::create_directories(root.path() + "/var/lib/spark-net");
  root.write("var/lib/spark-net/setup.json", readWholeFile(SETUP_TEST_FOLDER "/journal-1.json").value());
  EXPECT_EQ(obey(OrderStep::kInspect).filesWritten.size(), 2U);
  obey(OrderStep::kUndoNetwork);
  EXPECT_TRUE(says(ran, {"ip address delete 192.168.100.1/24 dev eth1", "dev eth1 mtu 1400"}));
  for (const auto& [text, why] :
       {std::pair{R"({"format_version": 2})", "newer spark-net"}, {"{\"format_v", "is damaged"}}) {
    root.write("var/lib/spark-net/setup.json", text);
    try {
      obey(OrderStep::kUndoFiles);
      ADD_FAILURE() << text;
    } catch (const Failure& failure) {
      EXPECT_TRUE(says(failure.what(), {why}));
    }
  }
}

}  // namespace
}  // namespace spark::setup
