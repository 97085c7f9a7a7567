// Healthy layouts, and cables that lead to the wrong place or nowhere.
#include "tests/tools/cluster/judged.h"

namespace spark::cluster {
namespace {

TEST(ClusterHealth, HealthyLayoutsGiveNoFinding) {
  Recorded partnerAndSwitch = Recorded(3).wire({{0, 0}, {1, 0}}).wire({{0, 1}, {1, 1}, {2, 0}});
  for (const Recorded& cluster :
       {Recorded::pair(), twoCables(), oneSubnet(), Recorded::ring({0, 1, 2}), Recorded::ring({0, 1, 2, 3}),
        Recorded::ring({0, 1, 2, 3, 4, 5, 6, 7}), Recorded::switched(5), partnerAndSwitch}) {
    const Survey survey = cluster.survey();
    const Diagnosis diagnosis = judgeSurvey(survey);
    EXPECT_EQ(causesOf(diagnosis), Names{}) << drawn(survey);
    EXPECT_TRUE(says(join(diagnosis.fine, ", "), {"cabling", "packet loss", "measured speed"})) << drawn(survey);
  }
}

TEST(ClusterHealth, APortThatLeadsToAnUnnamedHostIsNoFault) {
  Recorded cluster = Recorded::pair().wire({{0, 1}});
  EXPECT_EQ(causesOf(cluster.survey()), Names{});
  EXPECT_TRUE(says(drawn(cluster.survey()), {"spark1 port 1  ==?     none of these hosts"}));
}

TEST(ClusterHealth, OneSubnetOnEveryPortSaysNothingAboutTheCables) {
  Recorded cluster(2);
  for (Node& node : cluster.nodes)
    for (const size_t half : {kA0, kA1, kB0, kB1})
      node.bothPorts().give(half, format("169.254.0.%s%zu/16", node.host.bootId.c_str(), half));
  cluster.wires = {{{0, 0}, {1, 1}}};
  EXPECT_EQ(causesOf(cluster.survey()), Names{});
}

TEST(ClusterHealth, TheCeilingIsThatOfTheWireAtItsMtu) {
  for (const auto& [mtu, gigabytes] : {std::pair(4096, 24.51), std::pair(1024, 23.15)}) {
    Recorded cluster = Recorded::pair();
    for (Node& node : cluster.nodes) node.mtu(mtu);
    const Survey survey = cluster.probe();
    const std::vector<Candidate> paths = Cabling(survey).links.at(0).paths;
    EXPECT_NEAR(ceilingMbps(survey.hosts[0], survey.hosts[1], paths).value() / 8000, gigabytes, 0.005);
    EXPECT_EQ(ceilingMbps(survey.hosts[0], survey.hosts[1], {paths[0]}), 111000);
  }
}

TEST(ClusterCabling, DrawsCablesAndSwitches) {
  const std::string text = drawn(Recorded(3).wire({{0, 0}, {1, 0}}).wire({{0, 1}, {1, 1}, {2, 0}}).survey());
  EXPECT_TRUE(says(text, {"  spark1 port 0  ======  spark2 port 0  both halves, MTU 4096, by IPv4\n"
                          "  spark1 port 1  ==+===  a switch       both halves, MTU 4096, by IPv4\n"
                          "  spark2 port 1  ==+                    both halves, MTU 4096, by IPv4\n",
                          "  rocep1s0f0    109 Gb/s  109 Gb/s  213 Gb/s   111 Gb/s  4800000  0     0\n",
                          "  together      175 Gb/s  175 Gb/s  350 Gb/s   196 Gb/s"}));
}

TEST(ClusterCabling, CrossedCables) {
  Recorded cluster = twoCables();
  std::swap(cluster.wires[0][1], cluster.wires[1][1]);
  const Finding finding = only(cluster.survey(), "cables-crossed");
  EXPECT_TRUE(
      says(finding.evidence, {"spark1 port 0 is cabled to spark2 port 1, but shares its subnets with spark2 port 0"}));
  EXPECT_EQ(finding.remedy, "swap the cables in ports 0 and 1 of spark1");
}

TEST(ClusterCabling, CrossedCablesInATriangleNameTheHostToRecable) {
  Recorded cluster = Recorded::ring({0, 1, 2});
  std::swap(cluster.wires[0][1], cluster.wires[1][0]);
  EXPECT_EQ(only(cluster.survey(), "cables-crossed").remedy, "swap the cables in ports 0 and 1 of spark2");
}

TEST(ClusterCabling, RingDiagonal) {
  const Survey survey = Recorded::ring({0, 2, 1, 3}).survey();
  const Finding finding = only(survey, "ring-diagonal");
  EXPECT_TRUE(says(finding.evidence, {"spark1 to spark2", "spark3 to spark4"}));
  EXPECT_TRUE(says(finding.remedy, {"spark1 spark3 spark2 spark4"}));
  EXPECT_TRUE(says(drawn(survey), {"this order: spark1 spark3 spark2 spark4\n"}));
}

TEST(ClusterCabling, TheBestOrderDependsOnTheShapeOfTheJob) {
  const auto withGroupsOf = [](size_t size, const std::vector<size_t>& cables) {
    Survey survey = Recorded::ring(cables).survey();
    survey.tensorGroupSize = size;
    return survey;
  };
  const Finding inCableOrder = only(withGroupsOf(2, {0, 1, 2, 3}), "rank-order");
  EXPECT_FALSE(inCableOrder.serious());
  EXPECT_TRUE(says(inCableOrder.remedy, {"spark1 spark2 spark4 spark3"}));
  EXPECT_TRUE(says(inCableOrder.cost, {"pipeline"}));
  EXPECT_EQ(causesOf(withGroupsOf(2, {0, 1, 3, 2})), Names{});
  EXPECT_TRUE(says(only(withGroupsOf(2, {0, 2, 1, 3}), "rank-order").cost, {"all-reduces"}));
  for (const size_t size : {1, 4}) EXPECT_EQ(causesOf(withGroupsOf(size, {0, 1, 2, 3})), Names{});
  EXPECT_TRUE(says(only(withGroupsOf(2, {0, 4, 1, 5, 2, 6, 3, 7}), "rank-order").remedy, {"order: spark1 spark5 "}));
}

TEST(ClusterCabling, TheEndsOfALineHaveAPath) {
  Recorded line(3);
  line.wire({{0, 0}, {1, 1}}).wire({{1, 0}, {2, 1}});
  EXPECT_EQ(std::ranges::count(causesOf(line.survey()), "no-path"), 0);
}

TEST(ClusterCabling, PartOfARing) {
  Recorded cluster = Recorded::ring({0, 1, 2, 3});
  cluster.nodes.pop_back();
  EXPECT_TRUE(says(only(cluster.survey(), "ring-open").evidence, {"spark3 to spark1"}));
  EXPECT_FALSE(only(cluster.survey(), "ring-open").serious()) << "a line works";
}

TEST(ClusterCabling, ADeadCableInARing) {
  Recorded cluster = Recorded::ring({0, 1, 2, 3});
  cluster.wires.pop_back();
  EXPECT_EQ(only(cluster.survey(), "port-silent").hosts(), (Names{"spark1", "spark4"}));
}

TEST(ClusterCabling, NoPath) {
  Recorded cluster = Recorded::pair();
  cluster.wires.clear();
  const Finding finding = only(cluster.survey(), "no-path");
  EXPECT_TRUE(says(finding.evidence, {"no RDMA path between spark1 and spark2", "Most likely no cable or switch joins",
                                      "found no neighbour"}));
  EXPECT_TRUE(finding.remedy.starts_with("check where each cable leads") && finding.remedy.ends_with("VLANs"));
}

TEST(ClusterCabling, TwoIslandsAreNotARing) {
  const Recorded cluster =
      Recorded(4).wire({{0, 0}, {1, 0}}).wire({{0, 1}, {1, 1}}).wire({{2, 0}, {3, 0}}).wire({{2, 1}, {3, 1}});
  only(cluster.survey(), "no-path");
}

TEST(ClusterCabling, WhatWasNotProbedIsNotBlamedOnACable) {
  Survey survey = Recorded::pair().probe();
  survey.reaches[0] = {.first = 0, .second = 1, .finished = false};
  EXPECT_TRUE(only(survey, "probes-unfinished").serious());
  survey.reaches[0] = {.first = 0, .second = 1, .noControlLink = "cannot reach spark2 on any address"};
  only(survey, "control-link-blocked");
}

}  // namespace
}  // namespace spark::cluster
