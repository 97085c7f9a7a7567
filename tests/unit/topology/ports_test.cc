#include "topology/ports.h"

#include "tests/unit/topology/hosts.h"

namespace spark::test {
namespace {

const Names kSparkPorts = {"rocep1s0f0+roceP2p1s0f0", "rocep1s0f1+roceP2p1s0f1"};

Names portsOf(const Node& node) {
  Names ports;
  for (const Port& port : findPorts(node.host, node.settings)) {
    Names halves;
    for (const size_t index : port.halves) halves.push_back(node.host.halves[index].name);
    ports.push_back(join(halves, "+"));
  }
  return ports;
}

Node numberedSpark() {
  Node node = Node::spark(1);
  for (size_t at = 0; at < 4; ++at) node.host.halves[at].name = format("mlx5_%zu", at);
  return node;
}

std::vector<int> speedsOf(const Node& node) {
  std::vector<int> speeds;
  for (const MergedDevice& device : mergedDevices(node.host, node.settings)) speeds.push_back(device.speedMbps);
  return speeds;
}

TEST(Ports, HalvesArePairedByCageNotByPciCloseness) {
  EXPECT_EQ(portsOf(Node::spark(1)), kSparkPorts);
  EXPECT_EQ(portsOf(numberedSpark()), (Names{"mlx5_0+mlx5_2", "mlx5_1+mlx5_3"}));
}

TEST(Ports, SwitchPortOutranksPciFunction) {
  Node node = numberedSpark();
  std::swap(node.host.halves[kB0].portName, node.host.halves[kB1].portName);
  EXPECT_EQ(portsOf(node), (Names{"mlx5_0+mlx5_3", "mlx5_1+mlx5_2"}));
}

TEST(Ports, CardAndFunctionServeWhereNetdevsAreHidden) {
  Node node = numberedSpark();
  for (HalfInfo& half : node.host.halves) half.switchId = "";
  EXPECT_EQ(portsOf(node), (Names{"mlx5_0+mlx5_2", "mlx5_1+mlx5_3"}));

  node.host.halves[kB0].pciAddress = "0000:02:00.0";
  EXPECT_EQ(portsOf(node), (Names{"mlx5_0", "mlx5_1+mlx5_3", "mlx5_2"}));
}

TEST(Ports, NamesServeForSoftRoceAndGiveTwoLinks) {
  Node node = Node::spark(1);
  for (HalfInfo& half : node.host.halves) half = {.name = half.name, .nodeGuid = half.nodeGuid};
  EXPECT_EQ(portsOf(node), kSparkPorts);
  std::vector<int> links;
  const HostSummary summary = node;
  for (const HalfSummary& half : summary.halves) links.push_back(half.link);
  EXPECT_EQ(links, (std::vector{0, 1, 0, 1}));
}

TEST(Ports, NamesDoNotJoinSeparateCards) {
  Node node = Node::spark(1);
  node.host.halves[kB0].switchId = "another";
  EXPECT_EQ(portsOf(node), (Names{"rocep1s0f0", kSparkPorts[1], "roceP2p1s0f0"}));
}

TEST(Ports, AGroupOfMoreThanTwoIsNoPort) {
  Node node = Node::server(1, 3, 4);
  for (HalfInfo& half : node.host.halves) half.switchId = half.portName = "same";
  EXPECT_EQ(portsOf(node), (Names{"mlx5_0", "mlx5_1", "mlx5_2"}));
}

TEST(Ports, OrderDoesNotDependOnTheSnapshot) {
  Node node = Node::spark(1);
  std::reverse(node.host.halves.begin(), node.host.halves.end());
  EXPECT_EQ(portsOf(node), kSparkPorts);
}

TEST(Ports, TheSettingComesFirstUnlessItNamesAnAbsentDevice) {
  Node node = numberedSpark();
  node.settings.ports = {{"mlx5_3", "mlx5_0"}};
  EXPECT_EQ(portsOf(node), (Names{"mlx5_0+mlx5_3", "mlx5_1", "mlx5_2"}));
  node.settings.ports = {{"mlx5_0"}, {"mlx5_1", "mlx5_9"}};
  EXPECT_EQ(portsOf(node), (Names{"mlx5_0", "mlx5_1+mlx5_3", "mlx5_2"}));
}

TEST(MergedDevices, SpeedIsTheLesserOfWireAndPcieShare) {
  EXPECT_EQ(speedsOf(Node::spark(1)), std::vector{200000});
  EXPECT_EQ(speedsOf(Node::spark(1).bothPorts()), (std::vector{111000, 111000}));
  EXPECT_EQ(speedsOf(Node::spark(1).setUp(kB0, false)), std::vector{111000});
  EXPECT_EQ(speedsOf(Node::spark(1).hcaList("rocep1s0f0")), std::vector{111000});
  Node narrow = Node::spark(1);
  narrow.host.halves[kB0].pcieWidth = 2;
  EXPECT_EQ(speedsOf(narrow), std::vector{166000});
}

TEST(MergedDevices, EachPortHasItsOwnNameAndGuid) {
  const Node node = Node::spark(1).bothPorts();
  const std::vector<MergedDevice> devices = mergedDevices(node.host, {});
  ASSERT_EQ(devices.size(), 2U);
  EXPECT_EQ((Names{devices[0].name, devices[1].name}), kSparkPorts);
  EXPECT_NE(devices[0].guid, devices[1].guid);
  EXPECT_EQ(devices[1].half, node.key(kA1));
}

TEST(MergedDevices, TcpStandsInWhenNoPortCanBeUsed) {
  for (const std::vector<MergedDevice>& devices :
       {mergedDevices(Node::bare(1).host, {}), mergedDevices(Node::spark(1).host, {.ibDisable = true})}) {
    ASSERT_EQ(devices.size(), 1U);
    EXPECT_EQ(devices[0].half, 0U);
    EXPECT_GT(devices[0].speedMbps, 0);
  }
}

}  // namespace
}  // namespace spark::test
