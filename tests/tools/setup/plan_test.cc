// What setup would change on made-up clusters, and what it must leave alone.
#include "tools/setup/plan.h"

#include <filesystem>

#include "tests/support/temporary_folder.h"
#include "tests/tools/cluster/recorded.h"
#include "tools/host/readers.h"

namespace spark::setup {
namespace {

using cluster::Recorded;
using cluster::Survey;
using test::Names;
using test::says;

// The first half of each port has an address, and no half has jumbo frames.
Survey halfAddressedPair() {
  Recorded pair(2);
  for (test::Node& node : pair.nodes) node.give(test::kA0, "10.0.0." + node.host.bootId + "/24").mtu(1024);
  pair.wires = {{{0, 0}, {1, 0}}};
  Survey survey = pair.probe();
  for (cluster::SurveyedHost& host : survey.hosts) {
    host.examination.system = {.hasNetplan = true};
    host.examination.interfaceDetails = {{{.name = "enp1s0f0", .inNetplan = true}, {.name = "enP2p1s0f0"}}};
  }
  return survey;
}

Plan planOf(const Survey& survey, const std::vector<Address>& logins = {}) {
  return makePlan(survey, cluster::judgeSurvey(survey), logins);
}

std::string textOf(const Plan& plan) {
  std::string text;
  for (const Change& change : plan.changes) text += change.host + ": " + describeChange(change.what) + "\n";
  return text;
}

TEST(SetupPlan, HasAddressesAndMtusAndNoVariable) {
  Survey survey = halfAddressedPair();
  survey.hosts[0].examination.variables = {{{"NCCL_NET_PLUGIN", "none"}}};
  survey.hosts[1].examination.host.memlockBytes = 8 << 20;
  const Plan plan = planOf(survey);
  EXPECT_EQ(textOf(plan),
            "spark1: set the MTU of enp1s0f0 to 9000\nspark1: set the MTU of enP2p1s0f0 to 9000\n"
            "spark2: set the MTU of enp1s0f0 to 9000\nspark2: set the MTU of enP2p1s0f0 to 9000\n"
            "spark1: give enP2p1s0f0 the address 10.0.1.1/24\nspark2: give enP2p1s0f0 the address 10.0.1.2/24\n"
            "spark2: lift the limit on locked memory (memlock)\n");
  EXPECT_EQ(plan.leftAlone, Names{});
  EXPECT_TRUE(plan.of("spark2").liftMemlock && !plan.of("spark1").liftMemlock);
  EXPECT_TRUE(planOf(Recorded::ring({0, 1, 2, 3}).probe()).changes.empty());
}

TEST(SetupPlan, LeavesAnInterfaceAloneThatTheUserDependsOnAndTheMtuThatFacesIt) {
  using Spoil = std::function<void(Examination&, std::vector<Address>&)>;
  const std::vector<std::pair<const char*, Spoil>> cases{
      {"it carries an ssh session", [](auto&, auto& logins) { logins = {*Address::parse("10.0.0.1")}; }},
      {"it belongs to a bond", [](auto& host, auto&) { host.interfaceDetails->front().hasMaster = true; }},
      {"it has a NetworkManager profile",
       [](auto& host, auto&) { host.interfaceDetails->front().hasOwnProfile = true; }},
      {"it has the default route", [](auto& host, auto&) { host.system->defaultRoute = "enp1s0f0"; }},
      {"it has an address from outside netplan", [](auto& host, auto&) { host.interfaceDetails->clear(); }}};
  for (const auto& [why, spoil] : cases) {
    Survey survey = halfAddressedPair();
    std::vector<Address> logins;
    spoil(survey.hosts[0].examination, logins);
    const Plan plan = planOf(survey, logins);
    EXPECT_FALSE(says(textOf(plan), {"MTU"})) << textOf(plan);
    EXPECT_TRUE(says(textOf(plan), {"spark1: give enP2p1s0f0"}));
    EXPECT_TRUE(says(join(plan.leftAlone, "\n"),
                     {std::string("On spark1 it will not set the MTU of enp1s0f0 to 9000, because ") + why}));
  }
}

TEST(SetupPlan, LeavesNvidiaSyncsInterfacesTheirAddresses) {
  Survey survey = halfAddressedPair();
  survey.hosts[1].examination.system->hasNvidiaSync = true;
  survey.hosts[1].examination.interfaceDetails->back().inNetplan = true;
  EXPECT_FALSE(says(textOf(planOf(survey)), {"spark2: give"}));
  EXPECT_TRUE(says(planOf(survey).leftAlone.at(0), {"NVIDIA Sync"}));
}

TEST(SetupPlan, TakesNoSubnetThatAHostReachesThroughARouter) {
  const support::TemporaryFolder root;
  std::filesystem::create_directories(root.path() + "/proc/net");
  std::filesystem::create_directories(root.path() + "/etc");
  root.write("proc/net/tcp", "  sl  local_address rem_address\n   0: 0A0200C0:0016 3901000A:D431 01 0\n");  // 10.0.1.57
  root.write("proc/net/route",
             "Iface\tDestination\neth0\t0000A8C0\t010200C0\t0003\t0\t0\t0\t0000FFFF\n");  // 192.168/16
  root.write("etc/resolv.conf", "nameserver 10.0.100.53\nnameserver 192.0.2.53\n");
  Survey survey = halfAddressedPair();
  survey.hosts[1].examination.system->networksInUse = readNetworksInUse(root.path());
  EXPECT_TRUE(says(textOf(planOf(survey)), {"spark1: give enP2p1s0f0 the address 172.30.100.1/24"}));
}

// The kernel lists a probe's connection for a minute after a rollback or an undo has taken its addresses away.
TEST(SetupPlan, TakesASubnetAgainInWhichOnlyOldConnectionsAreLeft) {
  for (const char* state : {"01", "04", "06"}) {  // established, closing and TIME_WAIT
    const support::TemporaryFolder root;
    std::filesystem::create_directories(root.path() + "/proc/net");
    root.write("proc/net/tcp", format("   0: 0201000A:9C40 0101000A:D431 %s 0\n", state));  // 10.0.1.2 to 10.0.1.1
    Survey survey = halfAddressedPair();
    survey.hosts[1].examination.system->networksInUse = readNetworksInUse(root.path());
    EXPECT_TRUE(says(textOf(planOf(survey)), {"spark1: give enP2p1s0f0 the address 10.0.1.1/24"})) << state;
  }
}

TEST(SetupPlan, SeesNetworkManagersProfilesWithoutRoot) {
  const support::TemporaryFolder root;
  std::filesystem::create_directories(root.path() + "/run/NetworkManager/devices");
  HostSnapshot host;
  for (uint32_t index = 0; index < 3; index++) {
    host.interfaces.push_back({.name = format("eth%u", index), .index = index});
    host.halves.push_back({.interface = host.interfaces.back().name});
    root.write(format("run/NetworkManager/devices/%u", index), format("connection-uuid=u%u\n", index));
  }
  const std::vector<InterfaceDetails> details = readInterfaceDetails(
      host, root.path(),
      "u0:netplan-eth0:/run/NetworkManager/system-connections/netplan-eth0.nmconnection\n"
      "u1:Wired connection 1:/run/NetworkManager/system-connections/Wired connection 1.nmconnection\n"
      "u2:mine:/run/NetworkManager/system-connections/netplan-NM-u2.nmconnection\n");
  for (size_t index = 0; index < details.size(); index++) {
    EXPECT_EQ(details[index].inNetplan, index == 0);
    EXPECT_EQ(details[index].hasOwnProfile, index == 2);
  }
}

TEST(SetupPlan, DoesNotGuessForAPortThatLeadsElsewhere) {
  Survey survey = halfAddressedPair();
  survey.reaches[0].paths.clear();
  EXPECT_EQ(textOf(planOf(survey)), "");
}

}  // namespace
}  // namespace spark::setup
