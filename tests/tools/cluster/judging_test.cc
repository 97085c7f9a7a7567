// One recorded survey for each cause. Each must name that cause and no other.
#include <sstream>

#include "tests/tools/cluster/recorded.h"
#include "tools/cluster/cluster_doctor.h"
#include "tools/cluster/drawing.h"

namespace spark::cluster {
namespace {

Names causesOf(const Diagnosis& diagnosis) {
  Names causes;
  for (const Finding& finding : diagnosis.findings) causes.emplace_back(finding.id());
  return causes;
}

Names causesOf(const Survey& survey) { return causesOf(judgeSurvey(survey)); }

Finding only(const Survey& survey, const std::string& cause) {
  const Diagnosis diagnosis = judgeSurvey(survey);
  EXPECT_EQ(causesOf(diagnosis), Names{cause});
  return diagnosis.findings.empty() ? Finding{} : diagnosis.findings[0];
}

std::string stepsOf(const Survey& survey, const std::string& cause) {
  std::string text;
  for (const Step& step : judgeSurvey(survey).stepsFor(only(survey, cause)))
    text += step.host + ": " + step.command + "\n";
  return text;
}

std::string drawn(const Survey& survey) {
  std::ostringstream text;
  printSurvey({.out = text, .err = text}, survey);
  return text.str();
}

bool isUnchecked(const Survey& survey, const std::string& check) {
  const Diagnosis diagnosis = judgeSurvey(survey);
  return std::ranges::count(diagnosis.unchecked, check, &Unchecked::check) != 0 &&
         std::ranges::count(diagnosis.fine, check) == 0;
}

bool usesHalfB(const Trial& trial) { return (trial.paths.back().local.half & 0xff) >= kB0; }
bool isAloneOnB(const Trial& trial) { return trial.paths.size() == 1 && usesHalfB(trial); }

Recorded twoCables() { return std::move(Recorded::pair().wire({{0, 1}, {1, 1}})); }

Recorded withoutPcie(Recorded cluster) {
  for (Node& node : cluster.nodes)
    for (HalfInfo& half : node.host.halves) half.pcieWidth = 0;
  return cluster;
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

Recorded oneSubnet() {
  Recorded cluster(2);
  for (Node& node : cluster.nodes) node.oneSubnet();
  cluster.wires = {{{0, 0}, {1, 0}}};
  return cluster;
}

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

// 0.5 GB/s, with packet_seq_err and rp_cnp_handled climbing.
void lose(Sample& sample) { sample = {4000, {.packets = 150000, .lossEvents = 9000, .congestionEvents = 4000}}; }

TEST(ClusterSpeed, LossySwitch) {
  Recorded cluster = Recorded::pair();
  cluster.passes = [](Candidate& path) { return (path.mtu = 2048) != 0; };  // loss can fool a probe
  const Survey survey = cluster.survey([](auto&, auto&, Flow, Sample& sample) { lose(sample); });
  EXPECT_TRUE(says(only(survey, "lossy-path").evidence, {"27000 loss events in 450000 packets, at 4.0 Gb/s"}));
  EXPECT_FALSE(survey.measurements[0].trials[2].mbps(kForward)) << "nothing is learnt from both together";
}

TEST(ClusterSpeed, LossIsNamedOnTheScaleOfAJobWhateverTheSpeed) {
  const auto losing = [](double share, uint64_t events) {
    return Recorded::pair().survey([=](auto&, auto&, Flow, Sample& sample) {
      sample.mbps *= share;
      sample.counted.lossEvents = events;
    });
  };
  EXPECT_TRUE(
      says(only(losing(0.3, 400), "lossy-path").evidence, {"1200 loss events in 4800000 packets, at 32.7 Gb/s"}));
  only(losing(1, 16), "lossy-path");
  EXPECT_EQ(causesOf(losing(1, 15)), Names{}) << "under one in 100,000";
  only(losing(0.3, 2), "slow-half");
}

TEST(ClusterSpeed, OneBadPortAmongSixteenIsNamedInTwoRounds) {
  const Survey survey = Recorded::switched(16).survey([](const Link& link, auto&, Flow, Sample& sample) {
    if (link.first.host == 6 || link.second.host == 6) lose(sample);
  });
  EXPECT_EQ(only(survey, "lossy-path").hosts(), Names{"spark7"});
  EXPECT_EQ(survey.measurements.size(), 16);
  EXPECT_EQ(planRounds(Cabling(survey)).size(), 2);
}

TEST(ClusterSpeed, SlowHalfWithCleanCounters) {
  const Survey survey = Recorded::pair().survey([](auto&, const Trial& trial, Flow flow, Sample& sample) {
    if (usesHalfB(trial)) sample.mbps = (isAloneOnB(trial) ? 13000 : 122000) * (flow == kBothWays ? 2 : 1);
  });
  EXPECT_EQ(only(survey, "slow-half").evidence,
            "a half is slow, although its counters show no errors, between roceP2p1s0f0 on spark1 and roceP2p1s0f0 on "
            "spark2: 13.0 Gb/s from spark1, where PCIe and the cable allow 111 Gb/s");
}

TEST(ClusterSpeed, BothHalvesSlowOneWay) {
  const Survey survey = Recorded::pair().survey([](auto&, const Trial& trial, Flow flow, Sample& sample) {
    if (flow == kBackward) sample.mbps = 13000.0 * static_cast<double>(trial.paths.size());
  });
  EXPECT_TRUE(says(only(survey, "slow-half").evidence, {"rocep1s0f0 on", "roceP2p1s0f0 on", "13.0 Gb/s from spark2"}));
}

TEST(ClusterSpeed, SlowOnlyWhenBothDirectionsAreBusy) {
  const Survey survey = Recorded::pair().survey([](auto&, const Trial& trial, Flow flow, Sample& sample) {
    if (flow == kBothWays) sample.mbps = 119000.0 * static_cast<double>(trial.paths.size());
  });
  EXPECT_TRUE(says(only(survey, "slow-both-ways").evidence, {"119 Gb/s both ways", "218 Gb/s"}));
}

TEST(ClusterSpeed, ASlowerHopBetweenThePorts) {
  const auto capped = [](uint64_t notices) {
    return Recorded::pair().survey([=](auto&, auto&, Flow flow, Sample& sample) {
      const double most = flow == kBothWays ? 196000 : 98000;
      if (sample.mbps > 1.5 * most) sample.counted.congestionEvents = notices;
      sample.mbps = std::min(sample.mbps, most);
    });
  };
  only(capped(0), "slow-together");
  only(capped(50000), "congested-path");
}

TEST(ClusterSpeed, ANarrowLinkIsItsHostsFindingAlone) {
  Recorded cluster = Recorded::pair();
  cluster.nodes[1].host.halves[kB0].pcieWidth = cluster.nodes[1].host.halves[kB1].pcieWidth = 2;
  only(cluster.survey([](auto&, const Trial& trial, Flow flow, Sample& sample) {
    if (usesHalfB(trial)) sample.mbps = (isAloneOnB(trial) ? 54000 : 160000) * (flow == kBothWays ? 2 : 1);
  }),
       "pcie-narrow");
}

TEST(ClusterSpeed, OneDisturbedRunIsNoFinding) {
  EXPECT_EQ(causesOf(Recorded::pair().survey([](auto&, const Trial& trial, Flow flow, Sample& sample) {
              if (trial.samples[flow].empty()) lose(sample);
            })),
            Names{});
  EXPECT_EQ(causesOf(Recorded::pair().survey([](auto&, const Trial& trial, Flow flow, Sample& sample) {
              if (trial.samples[flow].size() < kRunsToConfirm - 1) sample.mbps /= 10;
            })),
            Names{});
}

TEST(ClusterSpeed, WithNoPcieLinkHalvesAreComparedOnlyWithEachOther) {
  const Recorded cluster = withoutPcie(Recorded::pair());
  const Survey even = cluster.survey([](auto&, auto&, Flow, Sample& sample) { sample.mbps = 16; });
  EXPECT_EQ(causesOf(even), Names{});
  EXPECT_TRUE(isUnchecked(even, "measured speed"));
  const Survey uneven =
      cluster.survey([](auto&, const Trial& trial, Flow, Sample& sample) { sample.mbps = isAloneOnB(trial) ? 2 : 16; });
  EXPECT_TRUE(
      says(only(uneven, "slow-half").evidence, {"2.0 Mb/s from spark1, where the other half carries 16.0 Mb/s"}));
}

TEST(ClusterSpeed, AHostThatBecomesBusyDoesNotMakeTheLaterHalfSlow) {
  int runs = 0;
  EXPECT_EQ(causesOf(withoutPcie(Recorded::pair()).survey([&](auto&, auto&, Flow, Sample& sample) {
              sample.mbps = ++runs <= 3 ? 16 : 6;
            })),
            Names{});
}

TEST(ClusterSpeed, NoCountersIsNotNoLoss) {
  EXPECT_TRUE(isUnchecked(Recorded::pair().survey([](auto&, auto&, Flow, Sample& sample) { sample.counted = {}; }),
                          "packet loss"));
}

TEST(ClusterSpeed, CountersThatCouldNotBeReadAreNotCalledClean) {
  for (const bool atOneEnd : {false, true}) {
    const Survey survey = Recorded::pair().survey([&](auto&, const Trial& trial, Flow, Sample& sample) {
      if (usesHalfB(trial)) sample.mbps /= 8;
      atOneEnd ? void(sample.countedAtOneEnd = true) : void(sample.counted = {});
    });
    EXPECT_TRUE(says(only(survey, "slow-half").evidence, {"its counters cannot be read"}));
    EXPECT_TRUE(isUnchecked(survey, "packet loss"));
  }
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

TEST(ClusterBootstrap, AnAddressOutOfReachIsAProblemUnlessALauncherWouldPickAnother) {
  Survey survey = Recorded::pair().survey();
  const auto blocked = [&](const char* variable, bool chosenByUser) {
    survey.bootstrapCalls = {
        {0, 1, {"it", variable, chosenByUser, "enP7s7", *Address::parse("192.0.2.2")}, "timed out"}};
    return only(survey, "bootstrap-blocked");
  };
  EXPECT_TRUE(
      says(blocked("NCCL_SOCKET_IFNAME", false).evidence, {"spark1 cannot connect to 192.0.2.2 on enP7s7 of spark2"}));
  EXPECT_TRUE(blocked("NCCL_SOCKET_IFNAME", false).serious());
  EXPECT_TRUE(blocked("VLLM_HOST_IP", true).serious());
  EXPECT_FALSE(blocked("VLLM_HOST_IP", false).serious());
}

TEST(ClusterSpeed, ATransferThatFails) {
  Survey survey = Recorded::pair().survey();
  survey.measurements[0].trials[1] = {.paths = survey.measurements[0].trials[1].paths, .failure = "cannot pin"};
  EXPECT_TRUE(says(only(survey, "transfer-failed").evidence, {"roceP2p1s0f0 on spark2: cannot pin"}));
}

TEST(ClusterAgreement, Releases) {
  Survey survey = Recorded::switched(3).survey();
  survey.hosts[1].examination.version = "0.2.0";
  EXPECT_EQ(only(survey, "version-mismatch").evidence, "spark-net is 0.1.0 on spark1, spark3; 0.2.0 on spark2");
}

TEST(ClusterAgreement, NcclFirmwareAndSettings) {
  const auto differ = [](const std::function<void(Examination&, bool)>& set) {
    std::vector<Examination> hosts{{.host = {.name = "a"}}, {.host = {.name = "b"}}};
    set(hosts[0], false);
    set(hosts[1], true);
    return causesOf(compareHosts(hosts));
  };
  EXPECT_EQ(differ([](Examination& host, bool other) {
              host.libraries = LibraryFacts{.nccl = {{"libnccl.so.2", other ? "2.30.7" : "2.29.3", true}}};
            }),
            Names{"nccl-mismatch"});
  EXPECT_EQ(differ([](Examination& host, bool other) {
              host.halfDetails = {{"x", other ? "28.45" : "28.43"}};
            }),
            Names{"firmware-mismatch"});
  const auto channels = [](const char* value) {
    return [=](Examination& host, bool other) {
      host.variables.emplace();
      if (other) host.variables->push_back({"NCCL_SPARK_CHANNELS", value});
    };
  };
  EXPECT_EQ(differ(channels("4")), Names{"settings-mismatch"});
  EXPECT_EQ(differ(channels("8")), Names{}) << "that is the default";
}

}  // namespace
}  // namespace spark::cluster
