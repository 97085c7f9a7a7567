#include "tests/unit/topology/hosts.h"

namespace spark::test {
namespace {

using Kind = Interface::Kind;

Names listedBy(const std::string& list) {
  const HostSummary summary = Node::spark(1).bothPorts().hcaList(list);
  Names names;
  for (const HalfSummary& half : summary.halves)
    if (half.listed) names.push_back(half.name);
  return names;
}

Names contactsWith(const std::string& interfaces) {
  Node node = Node::spark(1).subnetPerHalf().give(kA1, "10.9.9.9/24");
  node.addInterface("lo", Kind::kLoopback, {"127.0.0.1/8"});
  node.addInterface("wlan0", Kind::kWireless, {"10.0.1.1/24"});
  node.addInterface("docker0", Kind::kBridge, {"172.17.0.1/16"});
  node.addInterface("tailscale0", Kind::kTunnel, {"100.64.0.1/32"});
  node.addInterface("eth0", Kind::kWired, {"fd00::1/64", "fe80::1/64", "10.0.0.1/24"});
  node.settings.socketInterfaces = interfaces;
  const HostSummary summary = node;
  Names addresses;
  for (const Contact& contact : summary.contacts) addresses.push_back(contact.address.text());
  return addresses;
}

TEST(Summary, HcaListFollowsNcclSyntax) {
  EXPECT_EQ(listedBy("").size(), 4U);
  EXPECT_EQ(listedBy("rocep"), (Names{"rocep1s0f0", "rocep1s0f1"}));
  EXPECT_EQ(listedBy("^rocep"), (Names{"roceP2p1s0f0", "roceP2p1s0f1"}));
  EXPECT_EQ(listedBy("=rocep,rocep1s0f1"), Names{"rocep1s0f1"});
  EXPECT_EQ(listedBy("^=roce,rocep1s0f1").size(), 3U);
  EXPECT_EQ(listedBy("rocep1s0f0:1:0,,rocep1s0f1:2"), Names{"rocep1s0f0"});
  EXPECT_EQ(listedBy("mlx5").size(), 4U);
}

TEST(Summary, ContactsAreRankedAndInterleaved) {
  const std::string a = "192.168.100.1";
  const std::string b = "192.168.101.1";
  EXPECT_EQ(contactsWith(""), (Names{"10.0.0.1", a, b, "10.0.1.1", "fd00::1"}));
  EXPECT_EQ(contactsWith("enP2"), (Names{"10.0.0.1", b, a, "10.0.1.1", "fd00::1"}));
  EXPECT_EQ(contactsWith("wlan,tailscale0"), (Names{"10.0.1.1", "100.64.0.1", "10.0.0.1", a, b, "fd00::1"}));
  EXPECT_EQ(contactsWith("^eth,wlan"), (Names{a, b}));
  for (const char* only : {"lo", "=lo", "lo,absent0", "^e,w,t"})
    EXPECT_EQ(contactsWith(only), Names{"127.0.0.1"}) << only;
}

TEST(Summary, BridgesAndTunnelsAreOfferedLastOrForWantOfAnythingElse) {
  const auto offeredBy = [](Node node, const std::string& name, Kind kind) {
    node.addInterface("docker0", Kind::kBridge, {"172.17.0.1/16"});
    node.addInterface("virbr0", Kind::kBridge, {"192.168.122.1/24"});
    node.addInterface(name, kind, {"10.0.0.1/24"});
    const HostSummary summary = node;
    Names interfaces;
    for (const Contact& contact : summary.contacts) interfaces.push_back(contact.interface);
    return interfaces;
  };
  EXPECT_EQ(offeredBy(Node::spark(1), "br0", Kind::kBridge), Names{"br0"});
  EXPECT_EQ(offeredBy(Node::spark(1), "lan", Kind::kBridge), Names{"lan"});
  EXPECT_EQ(offeredBy(Node::spark(1), "wg0", Kind::kTunnel), Names{"wg0"});
  EXPECT_EQ(offeredBy(Node::spark(1), "docker1", Kind::kBridge), Names{"lo"});

  const Node addressed = Node::spark(1).give(kA0, "192.168.100.1/24");
  EXPECT_EQ(offeredBy(addressed, "br0", Kind::kBridge), (Names{"enp1s0f0", "br0"}));
  EXPECT_EQ(offeredBy(addressed, "br-5f3a9c01d2e4", Kind::kBridge), Names{"enp1s0f0"});
  EXPECT_EQ(offeredBy(addressed, "wg0", Kind::kTunnel), Names{"enp1s0f0"});
}

TEST(Summary, AHalfIsAsFastAsItsWire) {
  const HostSummary summary = Node::spark(1).subnetPerHalf();
  EXPECT_EQ(summary.contacts.at(0).speedMbps, 200000U);
}

TEST(Summary, GidsSayWhatTheirInterfaceKnows) {
  Node node = Node::spark(1).give(kA0, "10.0.0.1/30", 7).give(kA0, "fd00::1/64").give(kA0, "10.1.0.1/24").pin(3);
  node.host.interfaces[kA0].addresses[1].tentative = true;
  node.host.halves[kA0].gids.back().interfaceIndex = 99;
  const std::vector<GidSummary> gids = node.summary().halves[0].gids;
  ASSERT_EQ(gids.size(), 5U);
  EXPECT_EQ(gids[2], (GidSummary{.gid = {address("10.0.0.1")}, .prefixLength = 30, .pinned = true, .vlan = 7}));
  EXPECT_FALSE(gids[3].assigned);
  EXPECT_EQ(gids[4], GidSummary{.gid = {address("10.1.0.1")}});
}

TEST(Summary, LimitsDropTheLeastUseful) {
  Node node = Node::server(1, 20, 16).setUp(0, false);
  for (int stray = 1; stray <= 40; ++stray) node.give(1, format("fd00:%d::1/64", stray));
  const HostSummary summary = node.give(1, "10.0.0.1/24");
  EXPECT_EQ(summary.halves.size(), kMaxHalves);
  EXPECT_EQ(summary.contacts.size(), kMaxContacts);
  EXPECT_EQ(summary.find(node.key(0)), nullptr);
  ASSERT_EQ(summary.halves[0].gids.size(), kMaxGidsPerHalf);
  EXPECT_EQ(summary.halves[0].gids.back().gid.address, address("10.0.0.1"));
}

TEST(Summary, HostIdFollowsNccl) {
  Node first = Node::spark(1);
  Node second = Node::spark(2);
  second.host.name = first.host.name;
  EXPECT_NE(first.summary().hostId, second.summary().hostId);
  first.settings.hostId = second.settings.hostId = "same";
  EXPECT_EQ(first.summary().hostId, second.summary().hostId);
  EXPECT_EQ(first.summary().name, "same");
}

TEST(Summary, EachObstacleHasItsOwnRemedy) {
  const auto obstacle = [](const HostSnapshot& host) { return summarize(host, {}).obstacle; };
  EXPECT_EQ(obstacle(Node::spark(1).host), "");
  EXPECT_TRUE(says(obstacle({.verbsError = "not found"}), {"not found", "install libibverbs1"}));
  EXPECT_TRUE(says(obstacle({}), {"no RDMA device", "cable"}));
  EXPECT_TRUE(says(obstacle({.hasNicOnPciBus = true}), {"firmware"}));
  EXPECT_TRUE(says(obstacle({.sysfsDevices = {"mlx5_0"}}), {"--device /dev/infiniband"}));
  EXPECT_TRUE(says(obstacle({.sysfsDevices = {"mlx5_0"}, .hasDeviceFiles = true}), {"ibverbs-providers"}));
  EXPECT_TRUE(says(obstacle({.unusableDevices = {"siw0 is odd"}}), {"siw0 is odd"}));
  EXPECT_TRUE(says(obstacle(Node::spark(1).setUp(kA0, false).setUp(kB0, false).host), {"ports are down"}));
  Node waiting = Node::server(1, 1, 16).infiniBand();
  waiting.host.halves[0].state = HalfInfo::State::kInit;
  EXPECT_TRUE(says(obstacle(waiting.host), {"mlx5_0", "subnet manager", "opensm"}));
}

TEST(Summary, MemlockAdviceOnlyWhereTheLimitApplies) {
  EXPECT_TRUE(says(summarize({.memlockBytes = 8 << 20}, {}).memlockAdvice, {"8 MiB", "--ulimit memlock=-1"}));
  EXPECT_EQ(summarize({.memlockBytes = 8 << 20, .hasIpcLock = true}, {}).memlockAdvice, "");
  EXPECT_EQ(summarize({}, {}).memlockAdvice, "");
}

}  // namespace
}  // namespace spark::test
