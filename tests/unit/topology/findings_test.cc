#include "tests/unit/topology/hosts.h"
#include "topology/counters.h"

namespace spark::test {
namespace {

using Outcome = FailedProbe::Cause;

std::vector<Finding> onHost(const Node& node) { return hostFindings(node.host, node.settings); }

std::vector<Finding> overHalves(const HostSummary& local, const HostSummary& remote,
                                const Names& halves = {"A0-A0", "B0-B0"}) {
  return pathFindings(local, remote, between(local, remote, halves), {});
}

Warning explainAllFailing(const HostSummary& local, const HostSummary& remote, Outcome cause) {
  std::vector<FailedProbe> failed;
  for (const Candidate& candidate : findCandidates(local, remote))
    failed.push_back({candidate, cause, true, format("error %zu", failed.size())});
  return explainNoPath(local, remote, failed);
}

std::string allFailing(const HostSummary& local, const HostSummary& remote, Outcome cause) {
  return lineOf(explainAllFailing(local, remote, cause));
}

TEST(HostFindings, AHealthyHostHasNoneAndMtu1500IsAdvice) {
  EXPECT_TRUE(onHost(Node::spark(1).subnetPerHalf()).empty());
  EXPECT_TRUE(onHost(Node::spark(1).bothPorts().hcaList("roceP2p1s0f0,rocep1s0f0")).empty());
  EXPECT_TRUE(onHost(Node::server(1, 2, 16)).empty());
  const std::vector<Finding> advice = onHost(Node::spark(1).mtu(1024));
  ASSERT_EQ(advice.size(), 1U);
  EXPECT_FALSE(advice[0].serious());
  EXPECT_TRUE(says(advice[0].warning().text(), {"enp1s0f0", "92.6%", "98.0%", "9000"}));
}

TEST(HostFindings, EachFaultIsNamedOnce) {
  EXPECT_TRUE(oneSerious(onHost(Node::spark(1).hcaList("rocep1s0f0")), {"roceP2p1s0f0, the other half", "idle"}));
  EXPECT_TRUE(
      oneSerious(onHost(Node::spark(1).otherPort().hcaList("rocep1s0f0")), {"the plugin ignores it", "roceP2p1s0f1"}));
  EXPECT_TRUE(oneSerious(onHost(Node::spark(1).setUp(kB0, false)), {"roceP2p1s0f0 is down", "enP2p1s0f0"}));
  Node narrow = Node::spark(1);
  narrow.host.halves[kB0].pcieWidth = 2;
  EXPECT_TRUE(oneSerious(onHost(narrow), {"roceP2p1s0f0 at 32 GT/s x2", "166 Gb/s", "fwupdmgr"}));
  Node misnamed = Node::spark(1);
  misnamed.settings.ports = {{"mlx5_0", "mlx5_2"}};
  EXPECT_TRUE(oneSerious(onHost(misnamed), {"NCCL_SPARK_PORTS", "mlx5_2"}));
}

TEST(HostFindings, ACommaThatSplitsAPortIsNamed) {
  Node node = Node::spark(1);
  node.settings.ports = {{"rocep1s0f0"}, {"roceP2p1s0f0"}};
  EXPECT_TRUE(oneSerious(onHost(node), {"NCCL_SPARK_PORTS makes two ports", "rocep1s0f0+roceP2p1s0f0"}));
  node.settings.ports = {{"rocep1s0f0", "roceP2p1s0f0"}};
  EXPECT_TRUE(onHost(node).empty());
}

TEST(PathFindings, HealthyLayoutsHaveNone) {
  EXPECT_TRUE(overHalves(Node::spark(1).subnetPerHalf().pin(3), Node::spark(2).subnetPerHalf().pin(3)).empty());
  EXPECT_TRUE(
      overHalves(Node::spark(1).give(kA0, "169.254.1.1/16"), Node::spark(2).give(kA0, "169.254.9.9/16")).empty());
  EXPECT_TRUE(overHalves(Node::spark(1).oneSubnet().mtu(1024), Node::spark(2).oneSubnet().mtu(1024)).empty());
  EXPECT_TRUE(overHalves(Node::spark(1).bothPorts(), Node::spark(2).bothPorts(), {"A0-A1", "B0-B1"}).empty());
  EXPECT_TRUE(overHalves(Node::server(1, 2, 16), Node::server(2, 2, 16)).empty());
  EXPECT_TRUE(overHalves(Node::spark(1).hcaList("rocep"), Node::spark(2).hcaList("rocep")).empty());
}

TEST(PathFindings, AnIdleHalfIsNamedWithItsCause) {
  EXPECT_TRUE(oneSerious(overHalves(Node::spark(1), Node::spark(2).withoutIpv6(), {"A0-A0"}),
                         {"one half", "no IP address for roceP2p1s0f0 on spark2"}));
  EXPECT_TRUE(oneSerious(overHalves(Node::spark(1), Node::spark(2).setUp(kB0, false)), {"on spark2 is down"}));
  EXPECT_TRUE(oneSerious(overHalves(Node::spark(1), Node::spark(2), {"A0-A0"}), {"did not reach"}));
  EXPECT_EQ(seriousLines(overHalves(Node::spark(1), Node::spark(1), {"A0-A0"})), Names{}) << "one host";
}

TEST(PathFindings, ALostMtuSaysWhatItCosts) {
  EXPECT_TRUE(
      oneSerious(overHalves(Node::spark(1), Node::spark(2).mtu(1024)), {"92.6%", "1024 for rocep1s0f0 on spark2"}));
  std::vector<Candidate> kept = findCandidates(Node::spark(1), Node::spark(2));
  for (Candidate& path : kept) path.mtu = 1024;
  EXPECT_TRUE(oneSerious(pathFindings(Node::spark(1), Node::spark(2), kept, {}),
                         {"lowered the RDMA MTU to 1024", "92.6%", "jumbo"}));
}

TEST(PathFindings, OverruledSettingsSayWhy) {
  const Node peer = Node::spark(2).subnetPerHalf();
  EXPECT_TRUE(oneSerious(overHalves(Node::spark(1).subnetPerHalf().pin(9), peer), {"GID_INDEX", "spark1 is empty"}));
  EXPECT_TRUE(oneSerious(overHalves(peer, Node::spark(1).subnetPerHalf().pin(2)), {"spark1", "RoCE v1"}));
  EXPECT_TRUE(
      oneSerious(overHalves(Node::spark(1).oneSubnet().pin(3), Node::spark(2).oneSubnet().pin(3)), {"ARP flux"}));
  EXPECT_TRUE(
      oneSerious(overHalves(Node::spark(1).bothPorts().hcaList("rocep1s0f0,roceP2p1s0f0"), peer, {"A1-A0", "B1-B0"}),
                 {"NCCL_IB_HCA", "the plugin ignores it", "rocep1s0f1 on spark1"}));
}

TEST(NoPath, TcpNeedsAReason) {
  const auto allowed = [](const Node& first, const Node& second, bool recovering = false) {
    EXPECT_EQ(tcpAllowed(first, second, recovering), tcpAllowed(second, first, recovering));
    return tcpAllowed(first, second, recovering);
  };
  const auto with = [](const Settings& settings) { return Node{Node::spark(2).host, settings}; };
  const Node one = Node::spark(1);
  EXPECT_FALSE(allowed(one, Node::spark(2)));
  EXPECT_FALSE(allowed(Node::bare(1), Node::spark(2).bothPorts()));
  EXPECT_TRUE(allowed(one, Node::spark(2).bothPorts())) << "they may be hosts of a line";
  EXPECT_TRUE(allowed(Node::spark(1).bothPorts(), Node::spark(2).bothPorts()));
  EXPECT_TRUE(allowed(one, one));
  EXPECT_TRUE(allowed(one, Node::spark(2), true));
  EXPECT_TRUE(allowed(one, with({.ibDisable = true})));
  EXPECT_TRUE(allowed(one, with({.tcpFallback = TcpFallback::kAlways})));
  EXPECT_FALSE(allowed(with({.tcpFallback = TcpFallback::kAlways}), with({.tcpFallback = TcpFallback::kNever}), true));
}

TEST(NoPath, TcpIsExplained) {
  const Contact wifi{address("10.0.0.2"), "wlan0", 100, true};
  EXPECT_TRUE(oneSerious({explainTcp(Node::spark(1).bothPorts(), Node::spark(3).bothPorts(), wifi, {})},
                         {"spark1 and spark3", "wlan0", "Wi-Fi", "NCCL_ALGO=Ring"}));
  EXPECT_TRUE(oneSerious({explainTcp(Node::spark(1), Node::bare(2), wifi, {})}, {"on spark2", "cable"}));
  EXPECT_FALSE(explainTcp(Node::bare(1), Node::bare(1), wifi, {}).serious());
}

TEST(NoPath, TheLikeliestCauseFitsTheEvidence) {
  const Node first = Node::spark(1).subnetPerHalf().withoutIpv6();
  Node second = Node::spark(2).subnetPerHalf();
  EXPECT_TRUE(
      says(allFailing(first, second, Outcome::kNoNeighbour),
           {"spark1 and spark2", "192.168.100.2", "no neighbour", "no cable", "NCCL_SPARK_TCP_FALLBACK=always"}));
  EXPECT_TRUE(says(allFailing(first, second, Outcome::kNoAnswer), {"4791"}));
  EXPECT_TRUE(says(allFailing(first, Node::spark(2).oneSubnet(), Outcome::kNoAnswer), {"arp_ignore"}));
  EXPECT_TRUE(
      says(allFailing(first, Node::spark(2).give(kA0, "10.0.0.2/8"), Outcome::kNoRoute), {"no subnet in common"}));
  EXPECT_TRUE(says(allFailing(first, Node::spark(2).give(kA0, "192.168.100.2/24", 7), Outcome::kNoNeighbour),
                   {"different VLANs"}));
  EXPECT_TRUE(says(explainNoPath(first, Node::server(2, 1, 16).infiniBand(), {}).text(), {"link layer"}));
  EXPECT_TRUE(says(explainNoPath(first, Node::bare(2), {}).text(), {"spark2: on spark2, there is no RDMA device"}));
  second.host.memlockBytes = 65536;
  EXPECT_TRUE(
      says(allFailing(first, second, Outcome::kNoMemory), {"spark2: on spark2, memory", "64 KiB", "[memlock-low]"}));
}

TEST(NoPath, StaysOneBoundedLineWhateverThePeerSays) {
  HostSummary hostile = Node::spark(2).bothPorts();
  hostile.name = hostile.obstacle = hostile.halves[0].name = "\x1b[2J\n" + std::string(5000, 'x');
  const std::string line = explainAllFailing(Node::spark(1).bothPorts(), hostile, Outcome::kOther).text();
  EXPECT_EQ(line, printable(line));
  EXPECT_LT(line.size(), 2000U);
  EXPECT_TRUE(says(line, {"28 more failed"}));
}

TEST(Counters, LossIsNamedFromOneEventInAHundredThousandPackets) {
  EXPECT_FALSE(judgeCounters("mlx5_0", {50'000'000, 400, 400'000})) << "healthy and busy";
  EXPECT_FALSE(judgeCounters("mlx5_0", {300, 200, 0})) << "a small sample";
  EXPECT_FALSE(judgeCounters("mlx5_0", {10'000, 99, 0})) << "a brief accident";
  EXPECT_TRUE(oneSerious({judgeCounters("mlx5_0", {50'000'000, 500, 0}).value()}, {"mlx5_0", "500 loss events"}));
  EXPECT_TRUE(oneSerious({judgeCounters("mlx5_0", {10'000, 0, 5000}).value()}, {"congested"}));
}

TEST(Counters, ThatWereResetCountNothing) {
  EXPECT_EQ(countedBetween({1000, 500, 500}, {900'000, 0, 0}).packets, 0U);
  EXPECT_EQ(countedBetween({1000, 500, 500}, {3000, 600, 500}).lossEvents, 100U);
}

}  // namespace
}  // namespace spark::test
