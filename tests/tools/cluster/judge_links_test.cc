// Ports that reach each other, but not with both halves or not at their MTU.
#include "tests/tools/cluster/judged.h"

namespace spark::cluster {
namespace {

std::string stepsOf(const Survey& survey, const std::string& cause) {
  std::string text;
  for (const Step& step : judgeSurvey(survey).stepsFor(only(survey, cause)))
    text += step.host + ": " + step.command + "\n";
  return text;
}

Recorded unaddressed(const Recorded& wired) {
  Recorded cluster(static_cast<int>(wired.nodes.size()));
  cluster.wires = wired.wires;
  for (const std::vector<PortId>& wire : cluster.wires)
    for (const auto [host, port] : wire) cluster.nodes[host].setUp(port, true).setUp(port + kB0, true);
  return cluster;
}

// Gives each half the addresses that the remedies propose for it.
Recorded withRemediesPasted(Recorded cluster) {
  for (const Finding& finding : judgeSurvey(cluster.probe()).findings) {
    for (const Change& change : finding.changes) {
      const auto* added = std::get_if<change::AddAddress>(&change.what);
      for (Node& node : cluster.nodes)
        for (size_t half = 0; half < node.host.halves.size(); half++)
          if (added && node.host.name == change.host && node.host.halves[half].interface == added->interface)
            node.give(half, added->cidr);
    }
  }
  return cluster;
}

// Each half has one IPv4 address of its own, in a subnet that it shares with the like halves on its wire and no other.
void expectASubnetForEachHalf(const Recorded& cluster) {
  const Survey survey = cluster.probe();
  EXPECT_EQ(causesOf(survey), Names{});
  std::vector<std::pair<size_t, const HalfSummary*>> halves;
  for (size_t wire = 0; wire < cluster.wires.size(); wire++)
    for (const auto [host, port] : cluster.wires[wire])
      for (const size_t side : {size_t{0}, size_t{1}}) {
        halves.emplace_back(2 * wire + side, survey.hosts[host].summary.find(cluster.nodes[host].key(port + 2 * side)));
        const std::vector<InterfaceAddress>& owned = cluster.nodes[host].host.interfaces[port + 2 * side].addresses;
        EXPECT_EQ(std::ranges::count_if(owned, [](const auto& one) { return one.address.isV4(); }), 1);
      }
  size_t wrong = 0;
  for (const auto& [subnet, half] : halves)
    for (const auto& [otherSubnet, other] : halves)
      if (half != other && shareASubnet(*half, *other) != (subnet == otherSubnet)) wrong++;
  EXPECT_EQ(wrong, 0) << drawn(survey);
}

TEST(ClusterLinks, AHalfThatReachesNothing) {
  Recorded cluster = Recorded::pair();
  cluster.passes = [](Candidate& path) { return (path.local.half & 0xff) != kB0; };
  EXPECT_TRUE(says(only(cluster.survey(), "half-unreachable").evidence, {"roceP2p1s0f0 on spark1 did not reach"}));
}

TEST(ClusterLinks, ABareHalfGetsAnAddressInTheSubnetThatItFaces) {
  Recorded cluster(2);
  cluster.nodes[0].give(kA0, "10.0.0.1/30").give(kB0, "10.0.0.5/30");
  cluster.nodes[1].give(kA0, "10.0.0.2/30");
  cluster.wires = {{{0, 0}, {1, 0}}};
  EXPECT_TRUE(says(stepsOf(cluster.survey(), "half-without-address"),
                   {"spark2: sudo ip address replace 10.0.0.6/30 dev enP2p1s0f0"}));
}

TEST(ClusterLinks, BothEndsOfABareCableComeToOneSubnet) {
  Recorded crossed = twoCables();
  std::swap(crossed.wires[0][1], crossed.wires[1][1]);
  for (const Recorded& wired :
       {Recorded::pair(), crossed, Recorded::ring({0, 1, 2}), Recorded::ring({0, 1, 2, 3}), Recorded::switched(3)})
    expectASubnetForEachHalf(withRemediesPasted(unaddressed(wired)));
}

TEST(ClusterLinks, ARingWithAddressesOnOneHalfOfEachPortGetsTheRest) {
  Recorded cluster = unaddressed(Recorded::ring({0, 1, 2, 3}));
  for (size_t wire = 0; wire < cluster.wires.size(); wire++)
    for (const auto [host, port] : cluster.wires[wire])
      cluster.nodes[host].give(port, format("10.0.0.%zu/30", 4 * wire + 1 + port));
  expectASubnetForEachHalf(withRemediesPasted(cluster));
}

TEST(ClusterLinks, ProposedAddressesDoNotFollowCablesThatAreToBeSwapped) {
  Recorded cluster = unaddressed(twoCables());
  for (Node& node : cluster.nodes)
    node.give(kA0, "10.0.0." + node.host.bootId + "/24").give(kA1, "10.0.2." + node.host.bootId + "/24");
  std::swap(cluster.wires[0][1], cluster.wires[1][1]);
  cluster = withRemediesPasted(cluster);
  std::swap(cluster.wires[0][1], cluster.wires[1][1]);
  expectASubnetForEachHalf(cluster);
}

TEST(ClusterLinks, AHalfInEitherKindOfFindingGetsOneAddress) {
  Recorded cluster = unaddressed(Recorded::pair());
  cluster.nodes[0].give(kA0, "10.1.0.1/24").give(kB0, "10.2.0.1/24");
  cluster.nodes[1].host.interfaces[kB0].addresses.clear();
  EXPECT_EQ(causesOf(cluster.probe()), (Names{"half-without-address", "half-without-address"}));
  expectASubnetForEachHalf(withRemediesPasted(cluster));
}

TEST(ClusterLinks, ABareHalfJoinsASubnetThatBothFarHalvesAreIn) {
  Recorded cluster = unaddressed(Recorded::pair());
  cluster.nodes[0].oneSubnet();
  cluster.nodes[1].give(kA0, "192.168.100.2/24");
  EXPECT_TRUE(says(stepsOf(cluster.probe(), "half-without-address"), {"192.168.100.11/24 dev enP2p1s0f0"}));
}

TEST(ClusterLinks, ANewSubnetIsOneThatNoHostUses) {
  Recorded cluster = unaddressed(Recorded::pair());
  cluster.nodes[1].addInterface("enP7s7", Interface::Kind::kWired, {"192.168.100.7/24"});
  expectASubnetForEachHalf(withRemediesPasted(cluster));
  EXPECT_FALSE(says(stepsOf(cluster.probe(), "half-without-address"), {"192.168.100."}));
}

TEST(ClusterLinks, WhatEveryHostHasIsSaidOnce) {
  Recorded cluster(3);
  for (Node& node : cluster.nodes) node.give(kA0, "192.168.100." + node.host.bootId + "/24");
  cluster.wires = {{{0, 0}, {1, 0}, {2, 0}}};
  const Finding finding = only(cluster.survey(), "half-without-address");
  EXPECT_EQ(finding.hosts(), (Names{"spark1", "spark2", "spark3"}));
  EXPECT_TRUE(
      says(stepsOf(cluster.survey(), "half-without-address"),
           {"spark1: sudo ip address replace 192.168.101.1/24", "spark3: sudo ip address replace 192.168.101.3/24"}));
}

TEST(ClusterLinks, ArpFlux) {
  Recorded cluster = oneSubnet();
  cluster.passes = [](Candidate& path) { return !path.local.gid.address.isV4() || (path.remote.half & 0xff) == kA0; };
  const Finding finding = only(cluster.survey(), "arp-flux");
  EXPECT_FALSE(finding.serious());
  EXPECT_TRUE(says(stepsOf(cluster.survey(), "arp-flux"),
                   {"spark1: sudo sysctl -w net.ipv4.conf.all.arp_ignore=1", "spark2: sudo sysctl"}));

  cluster.passes = [](Candidate& path) { return path.local.gid.address.isV4() && (path.remote.half & 0xff) == kA0; };
  EXPECT_TRUE(only(cluster.survey(), "arp-flux").serious()) << "with nothing but IPv4, it costs a half";
}

TEST(ClusterLinks, MtuMismatch) {
  Recorded cluster = Recorded::pair();
  cluster.nodes[1].mtu(1024);
  const Finding finding = only(cluster.survey(), "mtu-mismatch");
  EXPECT_TRUE(says(finding.evidence, {"1024 for rocep1s0f0 on spark2 but 4096 for rocep1s0f0 on spark1"}));
  EXPECT_TRUE(says(stepsOf(cluster.survey(), "mtu-mismatch"),
                   {"spark2: sudo ip link set dev enp1s0f0 mtu 9000", "enP2p1s0f0 mtu 9000"}));
  EXPECT_EQ(causesOf(compareHosts({{.host = cluster.nodes[0].host}, {.host = cluster.nodes[1].host}})),
            Names{"mtu-mismatch"});
}

TEST(ClusterLinks, AWireThatDropsJumboFrames) {
  Recorded cluster = Recorded::pair();
  cluster.passes = [](Candidate& path) { return (path.mtu = 1024) != 0; };
  EXPECT_TRUE(says(only(cluster.survey(), "jumbo-frames-dropped").cost, {"92.6%", "98.0%"}));
}

TEST(ClusterLinks, AdviceAboutASwitchIsLeftOutOnCables) {
  const auto remedyOn = [](Recorded cluster) {
    for (Node& node : cluster.nodes) node.mtu(1024);
    const Finding finding = only(cluster.survey(), "mtu-small");
    EXPECT_EQ(finding.hosts().size(), cluster.nodes.size());
    return finding.wholeRemedy();
  };
  EXPECT_TRUE(says(remedyOn(Recorded::switched(3)), {"switch"}));
  EXPECT_FALSE(says(remedyOn(Recorded::pair()), {"switch"}));
  EXPECT_FALSE(says(remedyOn(Recorded::ring({0, 1, 2, 3})), {"switch"}));
}

}  // namespace
}  // namespace spark::cluster
