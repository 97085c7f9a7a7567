#include <random>

#include "tests/tiers/seed.h"
#include "tests/unit/topology/hosts.h"

namespace spark::test {
namespace {

// Each candidate of the first wave, as its halves and local address.
Names firstWave(const HostSummary& local, const HostSummary& remote) {
  Names wave;
  for (const Candidate& candidate : findCandidates(local, remote))
    if (candidate.wave == 0) wave.push_back(halvesOf(candidate) + " " + candidate.local.gid.address.text());
  return wave;
}

Names chosen(const HostSummary& local, const HostSummary& remote, const std::vector<Candidate>& proven,
             HalfKey preferred = 0) {
  Names paths;
  for (const size_t index : choosePaths(local, remote, proven, preferred)) paths.push_back(halvesOf(proven[index]));
  return paths;
}

Names chosenIfAllWork(const HostSummary& local, const HostSummary& remote, HalfKey preferred = 0) {
  return chosen(local, remote, findCandidates(local, remote), preferred);
}

const Names kStraight = {"A0-A0", "B0-B0"};
const Names kBySubnet = {"A0-A0 192.168.100.1", "B0-B0 192.168.101.1"};
const Names kByLinkLocal = {"A0-A0 fe80::1:ff:fe00:0", "B0-B0 fe80::1:ff:fe00:2"};

TEST(Candidates, AHealthyPairStartsWithJustTheRightTwo) {
  Node first = Node::spark(1).subnetPerHalf();
  Node second = Node::spark(2).subnetPerHalf();
  EXPECT_EQ(firstWave(first, second), kBySubnet);
  EXPECT_EQ(describe(first, second, findCandidates(first, second).at(0)),
            "rocep1s0f0 192.168.100.1 -> rocep1s0f0 192.168.100.2 (RoCE v2, MTU 4096)");
  EXPECT_EQ(firstWave(first.give(kA0, "fd00::1/64"), second.give(kA0, "fd00::2/64")), kBySubnet) << "dual stack";
  first.host.interfaces.clear();
  second.host.interfaces.clear();
  EXPECT_EQ(firstWave(first, second), kBySubnet) << "prefix lengths unknown";
}

TEST(Candidates, SubnetsLeadAcrossHalvesAndPorts) {
  EXPECT_EQ(firstWave(Node::spark(1).subnetPerHalf(),
                      Node::spark(2).otherPort().give(kB1, "192.168.100.2/24").give(kA1, "192.168.101.2/24")),
            (Names{"A0-B1 192.168.100.1", "B0-A1 192.168.101.1"}));
  EXPECT_EQ(firstWave(Node::spark(1).give(kA0, "10.0.0.0/31").give(kB0, "10.0.0.2/31", 5),
                      Node::spark(2).give(kA0, "10.0.0.1/31").give(kB0, "10.0.0.3/31", 5)),
            (Names{"A0-A0 10.0.0.0", "B0-B0 10.0.0.2"}));
}

TEST(Candidates, LinkLocalLeadsWhereHalvesShareASubnet) {
  const Node first = Node::spark(1).oneSubnet();
  for (const Node& second : {Node::spark(2).oneSubnet(), Node::spark(2).give(kA0, "192.168.100.2/24")}) {
    EXPECT_EQ(firstWave(first, second), kByLinkLocal);
    for (const Candidate& candidate : findCandidates(second, first)) {
      EXPECT_EQ(candidate.fragile, candidate.local.gid.address.isV4());
      EXPECT_TRUE(!candidate.fragile || candidate.wave >= 2);
    }
  }
}

TEST(Candidates, HalvesWithoutSubnetsFallBackInOrder) {
  EXPECT_EQ(firstWave(Node::spark(1), Node::spark(2)), kByLinkLocal);
  EXPECT_EQ(firstWave(Node::spark(1).withoutIpv6().give(kA0, "fe80::abc/64"), Node::spark(2)),
            (Names{"A0-A0 fe80::abc", "A0-B0 fe80::abc"}));

  std::vector<std::pair<bool, GidType>> order;
  for (const Candidate& candidate : between(Node::spark(1).withoutIpv6().give(kA0, "10.1.0.1/24"),
                                            Node::spark(2).withoutIpv6().give(kA0, "10.2.0.1/24"), {"A0-A0"}))
    order.emplace_back(candidate.local.gid.address.isV4(), candidate.local.gid.type);
  EXPECT_EQ(order, (decltype(order){{true, GidType::kRoceV2}, {false, GidType::kRoceV2}, {false, GidType::kRoceV1}}));
}

TEST(Candidates, InfiniBandPairsOnlyWithInfiniBand) {
  const Node first = Node::server(1, 1, 16).infiniBand();
  const Node second = Node::server(2, 1, 16).infiniBand();
  const std::vector<Candidate> candidates = findCandidates(first, second);
  ASSERT_EQ(candidates.size(), 1U);
  EXPECT_EQ(candidates[0].wave, 0);
  EXPECT_EQ(describe(first, second, candidates[0]), "mlx5_0 LID 256 -> mlx5_0 LID 512 (InfiniBand, MTU 4096)");
  EXPECT_EQ(possibleRails(first, Node::spark(2)), 0U);
}

TEST(Candidates, StrayAddressesDoNotCrowdOutTheRest) {
  std::array nodes = {Node::spark(1).bothPorts(), Node::spark(2).bothPorts()};
  for (int node = 0; node < 2; ++node) {
    for (int half = 0; half < 4; ++half)
      for (int stray = 0; stray < 12; ++stray) nodes[node].give(half, format("10.%d.%d.1/24", node * 4 + half, stray));
    nodes[node].subnetPerHalf();
  }
  EXPECT_EQ(findCandidates(nodes[0], nodes[1]).size(), kMaxCandidates);
  EXPECT_EQ(firstWave(nodes[0], nodes[1]), kBySubnet);
  const auto linkLocal = [](const Candidate& candidate) { return candidate.local.gid.address.isV6LinkLocal(); };
  EXPECT_EQ(candidatesThat(nodes[0], nodes[1], linkLocal).size(), 32U) << "v1 and v2 for each pair of halves";
}

TEST(Candidates, APinThatCanWorkComesFirst) {
  const Node second = Node::spark(2).subnetPerHalf().give(kA0, "10.0.0.2/8");
  Node first = Node::spark(1).subnetPerHalf().give(kA0, "10.0.0.1/8");
  const Names unpinned = firstWave(first, second);
  for (const int index : {2, 40}) EXPECT_EQ(firstWave(first.pin(index), second), unpinned) << index;
  EXPECT_EQ(firstWave(first.pin(3), second), kBySubnet);
  EXPECT_EQ(firstWave(first.pin(1), second), kByLinkLocal);
  EXPECT_EQ(firstWave(first.pin(5), second).at(0), "A0-A0 10.0.0.1");
  EXPECT_EQ(firstWave(first.pin(1), Node(second).pin(40)), unpinned) << "the other end's pin cannot be followed";
  EXPECT_EQ(firstWave(first.pin(1).withoutIpv6(), second), unpinned) << "the interface does not own it";
}

TEST(Candidates, APinLeadsAcrossSubnetsOnlyWhereItIsInNoSharedOne) {
  EXPECT_EQ(firstWave(Node::spark(1).subnetPerHalf().pin(3), Node::spark(2).subnetPerHalf().pin(3)), kBySubnet);
  EXPECT_EQ(firstWave(Node::spark(1).give(kA0, "10.1.0.1/24").pin(3), Node::spark(2).give(kA0, "10.2.0.1/24").pin(3)),
            (Names{"A0-A0 10.1.0.1", kByLinkLocal[1]}));
}

TEST(Candidates, HalvesInOneSubnetLeaveIpv4OnlyIfItIsUntagged) {
  const auto onVlan = [](int number) {
    return Node::spark(number)
        .give(kA0, format("10.0.0.%d/24", number), 100)
        .give(kB0, format("10.0.0.1%d/24", number), 100);
  };
  const Names tagged = {"A0-A0 10.0.0.1", "B0-B0 10.0.0.11"};
  EXPECT_EQ(firstWave(onVlan(1), onVlan(2)), tagged);
  EXPECT_EQ(firstWave(onVlan(1).pin(3), onVlan(2).pin(3)), tagged);
  EXPECT_EQ(firstWave(Node::spark(1).oneSubnet().pin(3), Node::spark(2).oneSubnet().pin(3)), kByLinkLocal);

  const std::vector<Finding> findings = pathFindings(onVlan(1), onVlan(2), findCandidates(onVlan(1), onVlan(2)), {});
  ASSERT_EQ(findings.size(), 1U);
  EXPECT_TRUE(says(findings[0].warning().text(), {"the wrong half may answer ARP"}));
}

TEST(Candidates, AnEqualGuidAloneDoesNotMakeOneHalf) {
  const Node first = Node::server(1, 1, 16).give(0, "10.0.0.1/24");
  Node clone = Node::server(2, 1, 16).give(0, "10.0.0.2/24");
  clone.host.halves[0].nodeGuid = first.host.halves[0].nodeGuid;
  EXPECT_EQ(firstWave(first, clone), Names{"A0-A0 10.0.0.1"});

  Node container = first;
  container.host.name = "container";
  EXPECT_EQ(firstWave(first, container), Names{"A0-A0 10.0.0.1"});
}

TEST(Candidates, OnOneHostEachHalfPrefersItself) {
  const Node node = Node::spark(1).oneSubnet();
  EXPECT_EQ(firstWave(node, node),
            (Names{"A0-A0 192.168.100.1", "B0-B0 192.168.100.101", kByLinkLocal[0], kByLinkLocal[1]}));
  EXPECT_EQ(chosenIfAllWork(node, node), kStraight);
}

Node randomSpark(int number, std::mt19937& random) {
  Node node = Node::spark(number).pin(static_cast<int>(random() % 8));
  if (random() % 3 == 0) node.withoutIpv6();
  if (random() % 4 == 0) node.hcaList("rocep1s0f0");
  for (size_t half = 0; half < 4; ++half) {
    node.setUp(half, random() % 4 != 0);
    for (auto count = random() % 5; count > 0; --count) {
      const bool v4 = random() % 3 != 0;
      const size_t subnet = random() % 4;
      const size_t host = random() % 9;
      node.give(half, format(v4 ? "10.0.%zu.%zu/24" : "fd00:%zu::%zu/64", subnet, host), random() % 5 == 0 ? 9 : 0);
    }
  }
  return node;
}

TEST(Candidates, BothHostsListTheSameWellFormedOnes) {
  for (uint64_t seed = test::firstSeed(); seed < test::firstSeed() + 100; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const HostSummary first = randomSpark(1, random);
    const HostSummary second = randomSpark(2, random);
    const std::vector<Candidate> ours = findCandidates(first, second);
    std::vector<Candidate> theirs = findCandidates(second, first);
    for (Candidate& candidate : theirs) std::swap(candidate.local, candidate.remote);
    ASSERT_TRUE(ours == theirs);
    ASSERT_LE(ours.size(), kMaxCandidates);
    ASSERT_EQ(possibleRails(first, second), possibleRails(second, first));
    ASSERT_TRUE(std::is_sorted(ours.begin(), ours.end(), [](auto& a, auto& b) { return a.wave < b.wave; }));
    for (const Candidate& candidate : ours) {
      ASSERT_LT(candidate.wave, kWaves);
      ASSERT_EQ(candidate.local.gid.type, candidate.remote.gid.type);
      ASSERT_EQ(candidate.local.gid.address.isV4(), candidate.remote.gid.address.isV4());
      ASSERT_TRUE(first.find(candidate.local.half)->up && second.find(candidate.remote.half)->up);
    }
  }
}

TEST(PathChoice, CoversBothLinksAtBothEnds) {
  const Node first = Node::spark(1);
  const Node second = Node::spark(2);
  std::vector<Candidate> all = findCandidates(first, second);
  std::reverse(all.begin(), all.end());
  EXPECT_EQ(chosen(first, second, all), kStraight);
  EXPECT_EQ(chosen(first, second, between(first, second, {"A0-A0", "A0-B0", "B0-A0"})), (Names{"A0-B0", "B0-A0"}));
  EXPECT_EQ(chosen(first, second, between(first, second, {"A0-A0", "B0-A0"})), Names{"A0-A0"});
  EXPECT_EQ(chosen(first, Node::spark(2).setUp(kB0, false), all), Names{"A0-A0"});
  EXPECT_EQ(chosen(first, second, {}), Names{});
}

TEST(PathChoice, SoundThenLargerMtuBeatStraight) {
  const Node first = Node::spark(1);
  const Node second = Node::spark(2);
  std::vector<Candidate> proven = findCandidates(first, second);
  for (Candidate& path : proven) path.mtu = halvesOf(path) == "A0-A0" ? 1024 : 4096;
  EXPECT_EQ(chosen(first, second, proven), (Names{"A0-B0", "B0-A0"}));
  for (Candidate& path : proven) path.fragile = halvesOf(path) == "A0-B0";
  EXPECT_EQ(chosen(first, second, proven), kStraight);
}

TEST(PathChoice, TwoCablesMixOnlyToCoverBothLinks) {
  const Node first = Node::spark(1).bothPorts();
  const Node second = Node::spark(2).bothPorts();
  EXPECT_EQ(chosenIfAllWork(first, second, first.key(kB1)), (Names{"A1-A1", "B1-B1"}));
  EXPECT_EQ(chosen(first, second, between(first, second, {"A0-A0", "A1-A1", "B1-B1"}), first.key(kA0)),
            (Names{"A0-A0", "B1-B1"}));
  EXPECT_EQ(chosen(first, second, between(first, second, {"A0-A0", "A1-A1"}), first.key(kA1)), Names{"A1-A1"});
}

TEST(PathChoice, OtherHostsTakeTwoPathsOnlyToFillAWideHca) {
  EXPECT_EQ(possibleRails(Node::spark(1), Node::server(2, 1, 16)), 2U);
  EXPECT_EQ(possibleRails(Node::server(2, 1, 16), Node::spark(1)), 2U);
  EXPECT_EQ(possibleRails(Node::spark(1), Node::server(2, 1, 4)), 1U);
  const Node server = Node::server(1, 2, 16);
  EXPECT_EQ(chosenIfAllWork(server, Node::server(2, 2, 16), server.key(1)), Names{"A1-A1"});
}

TEST(PathChoice, AListIsObeyedWhileItLeavesAWay) {
  const Node first = Node::spark(1).hcaList("rocep1s0f0");
  const Node second = Node::spark(2).hcaList("rocep1s0f0");
  EXPECT_EQ(chosenIfAllWork(first, second), Names{"A0-A0"});
  EXPECT_EQ(possibleRails(first, second), 1U);
  EXPECT_EQ(chosen(first, second, between(first, second, {"B0-B0"})), Names{"B0-B0"});
}

}  // namespace
}  // namespace spark::test
