// Each fault is named, and nothing else is.
#include "spark/text.h"
#include "tests/fabric/engine/harness/cluster.h"
#include "tests/tools/host/support.h"
#include "topology/files.h"

namespace spark::hosttest {
namespace {

constexpr bool kAdvice = true;
constexpr bool kProblem = false;

struct FixtureRow {
  std::string fixture;
  std::string cause;
  bool advice;
  Texts phrases;
};

std::vector<FixtureRow> fixtureRows() {
  return {
      {"bootstrap-on-loopback",
       "bootstrap-on-loopback",
       kProblem,
       {"^docker0", "picks lo", "NCCL_SOCKET_IFNAME=enP7s7"}},
      {"bound-to-core-0", "bound-to-slow-cores", kProblem, {"all_reduce_perf", "taskset -a -p -c 5-9,15-19 4711"}},
      {"bound-to-far-node", "bound-to-far-node", kProblem, {"this process is bound to CPU 0-3", "16-31"}},
      {"breakout-100g", "port-slow", kAdvice, {"100 Gb/s", "up to 2 times as long", "if there is a switch"}},
      {"cma-above-total", "cma-miscounted", kProblem, {"4325376", "kho=off", "update-grub"}},
      {"congested", "congestion", kProblem, {"20000 congestion notices"}},
      {"container-memlock", "memlock-low", kProblem, {"8 MiB", "--ulimit memlock=-1"}},
      {"container-without-cpu-latency", "cpu-latency-denied", kAdvice, {"--device /dev/cpu_dma_latency"}},
      {"container-without-devices", "no-device-files", kProblem, {"--device /dev/infiniband"}},
      {"cpu-latency-denied", "cpu-latency-denied", kAdvice, {"sudo chmod g+rw /dev/cpu_dma_latency", "/etc/udev/"}},
      {"firmware-stuck", "nic-without-driver", kProblem, {"reflash", "sudo modprobe mlx5_ib"}},
      {"gid-index-empty", "gid-index-wrong", kAdvice, {"set but empty"}},
      {"gid-index-moved", "gid-index-wrong", kProblem, {"roceP2p1s0f0 is empty", "    unset NCCL_IB_GID_INDEX"}},
      {"half-down", "half-down", kProblem, {"ip link set dev enP2p1s0f0np0 up"}},
      {"half-without-address", "half-without-address", kAdvice, {"192.168.101.10/24 dev enP2p1s0f0np0"}},
      {"half-without-ipv6", "half-without-address", kProblem, {"RoCE v1", "192.168.101.10/24"}},
      {"halves-bonded", "halves-bonded", kProblem, {"ip link delete dev bond0", "bonds.bond0=null"}},
      {"hca-list-of-one-half",
       "hca-list-omits-half",
       kProblem,
       {"roceP2p1s0f0, the other half", "    unset NCCL_IB_HCA"}},
      {"hca-list-of-other-port", "hca-list-wrong", kProblem, {"rocep1s0f1", "    unset NCCL_IB_HCA"}},
      {"link-flaps", "link-flaps", kAdvice, {"57 times"}},
      {"many-channels",
       "channels-raised",
       kProblem,
       {"588 MiB of memory instead of 147", "    unset NCCL_MIN_NCHANNELS"}},
      {"mtu-1500", "mtu-small", kAdvice, {"92.6%", "enp1s0f0np0 mtu 9000", "enP2p1s0f0np0 mtu 9000"}},
      {"nccl-2.28.9", "nccl-release-faulty", kProblem, {"20 minutes", "2.29.3", "libnccl2"}},
      {"nccl-2.30.4-running", "nccl-release-faulty", kProblem, {"loads its weights", "2.30.7"}},
      {"nccl-conf-with-crlf", "nccl-conf-misread", kProblem, {"/etc/nccl.conf", "carriage return"}},
      {"nccl-net-ib-on-arm", "plugin-bypassed", kProblem, {"NCCL_NET=IB", "hang silently", "    unset NCCL_NET\n"}},
      {"no-cable", "no-cable", kProblem, {"QSFP"}},
      {"no-libibverbs", "no-libibverbs", kProblem, {"apt-get install -y libibverbs1"}},
      {"no-provider", "no-provider", kProblem, {"ibverbs-providers"}},
      {"no-subnet-manager", "no-subnet-manager", kProblem, {"INIT", "systemctl enable --now opensm"}},
      {"one-device-file-missing", "device-unusable", kProblem, {"roceP2p1s0f0 cannot be opened"}},
      {"one-subnet-without-ipv6", "arp-flux", kAdvice, {"sysctl -w", "/etc/sysctl.d/"}},
      {"other-tuner", "tuner-displaced", kProblem, {"export NCCL_TUNER_PLUGIN=libnccl-net-spark.so"}},
      {"pcie-x2", "pcie-narrow", kProblem, {"roceP2p1s0f0 at 32 GT/s x2", "sudo fwupdmgr update"}},
      {"plugin-needs-newer-glibc", "plugin-unloadable", kProblem, {"GLIBC_2.38"}},
      {"plugin-none", "plugin-not-selected", kProblem, {"=none", "export NCCL_NET_PLUGIN=spark"}},
      {"plugin-not-on-path", "plugin-not-found", kProblem, {"LD_LIBRARY_PATH='/opt/spark net/lib'", "ldconfig"}},
      {"plugin-spcx-over-nccl-conf", "plugin-not-selected", kProblem, {"the spark in /etc/nccl.conf", "docker run -e"}},
      {"pod-without-interfaces", "interfaces-hidden", kProblem, {"not in this container", "--network host", "macvlan"}},
      {"ports-down", "ports-down", kProblem, {"check the cable"}},
      {"switch-dropped-earlier", "packet-loss-since-boot", kAdvice, {"800000 loss events", "doctor HOST"}},
      {"switch-dropping", "packet-loss", kProblem, {"5000 loss events", "auto-negotiation"}},
  };
}

TEST(HostCauses, EachFixtureHasItsCauseAndNoOther) {
  Texts files;
  for (const FixtureRow& row : fixtureRows()) {
    SCOPED_TRACE(row.fixture);
    files.push_back(row.fixture + ".json");
    const Examination host = loadSnapshot(fixturePath(row.fixture));
    ASSERT_EQ(causesOf(host), Texts{row.cause});
    const Diagnosis diagnosis = diagnoseHost(host);
    const Finding& finding = diagnosis.findings[0];
    EXPECT_EQ(diagnosis.exit(), row.advice ? Exit::kHealthy : Exit::kFindings);
    EXPECT_FALSE(finding.evidence.empty() || finding.cost.empty() || finding.remedy.empty());
    EXPECT_EQ(std::ranges::count(diagnosis.fine, factsOf(finding.cause).check), 0);
    EXPECT_TRUE(mentions(printed(diagnosis), row.phrases));
  }
  EXPECT_EQ(files, listFolder(sourcePath("tests/tools/host/fixtures")));
}

TEST(HostCauses, OnlyFaultyLayoutsHaveAny) {
  // For the last node of each.
  const std::map<std::string, Texts> expected{{"SecondHalfBareOnOneEnd", {"half-without-address"}},
                                              {"SecondHalfBareOnBothEnds", {"half-without-address"}},
                                              {"NoAddresses", {"half-without-address"}},
                                              {"StablePrivacy", {"half-without-address"}},
                                              {"Ipv6Disabled", {"half-without-address"}},
                                              {"PartnerAndSwitch", {"port-slow"}},
                                              {"EthernetMtuOnBothEnds", {"mtu-small"}},
                                              {"EthernetMtuOnOneEnd", {"mtu-small"}},
                                              {"InfiniBandWithoutSubnetManager", {"no-subnet-manager"}},
                                              {"ForumRecipe", {"channels-raised"}},
                                              {"HcaListOfTheOtherPort", {"hca-list-wrong"}},
                                              {"HcaListOfOneHalf", {"hca-list-omits-half"}},
                                              {"StaleGidIndex", {"gid-index-wrong"}},
                                              {"EmptyGidIndex", {"gid-index-wrong"}},
                                              {"WrongGidIndex", {"gid-index-wrong"}}};
  for (const layouts::Layout& layout : layouts::all()) {
    fabric::Cluster cluster(layout);
    Examination host{.host = cluster.world.addProcess(cluster.world.nodes.back()).platform().host.snapshot()};
    host.interfaceDetails.emplace();
    for (const HalfInfo& half : host.host.halves)
      host.interfaceDetails->push_back({.name = half.interface, .arpIgnore = cluster.world.nodes.back().arpIgnore});
    host.variables.emplace();
    for (const auto& [name, value] : layout.nodes.back().environment) host.variables->push_back({name, value});
    EXPECT_EQ(causesOf(host), expected.contains(layout.name) ? expected.at(layout.name) : Texts{}) << layout.name;
  }
}

Examination sparkWith(const Texts& assignments) {
  Examination host = healthySpark();
  host.variables->clear();
  for (const std::string& text : assignments)
    host.variables->push_back({text.substr(0, text.find('=')), text.substr(text.find('=') + 1)});
  return host;
}

TEST(HostCauses, VariablesAreReadAsNcclReadsThem) {
  const std::vector<std::pair<Texts, Texts>> cases{
      {{"NCCL_NET_PLUGIN=spark", "NCCL_NET=Spark", "NCCL_IB_GID_INDEX=3", "NCCL_SOCKET_IFNAME=enP7"}, {}},
      {{"NCCL_NET_PLUGIN=/opt/lib/libnccl-net-spark.so,spcx"}, {}},
      {{"NCCL_NET_PLUGIN=spcx,spark", "NCCL_NET=spark"}, {}},
      {{"NCCL_NET_PLUGIN=spcx,spark"}, {"plugin-not-selected"}},
      {{"NCCL_NET_PLUGIN=Spark"}, {"plugin-not-selected"}},
      {{"NCCL_NET=spark"}, {"plugin-not-selected"}},
      {{"NCCL_IB_GID_INDEX=2"}, {"gid-index-wrong"}},
      {{"NCCL_IB_DISABLE=1"}, {"rdma-disabled"}},
      {{"NCCL_IB_TC=999"}, {"setting-ignored"}},
      {{"NCCL_SPARK_CHANNELS=many"}, {"setting-invalid"}},
      {{"NCCL_SPARK_CHANELS=4"}, {"setting-unknown"}},
      {{"NCCL_SPARK_PORTS=mlx5_0+mlx5_2"}, {"ports-setting-wrong"}},
      {{"NCCL_MIN_CTAS=16"}, {"channels-raised"}},
      {{"NCCL_SOCKET_IFNAME=enp1s0f1np1"}, {"socket-interface-absent"}},
      {{"NCCL_PROXY_CPUSET=0,1"}, {"bound-to-slow-cores"}},
  };
  for (const auto& [assignments, causes] : cases)
    EXPECT_EQ(causesOf(sparkWith(assignments)), causes) << join(assignments, " ");
}

TEST(HostCauses, EveryIdIsInTheManualAndNoReleasedOneIsLost) {
  const std::string manual = readText(sourcePath("docs/troubleshooting.md"));
  Texts ids;
  for (const CauseFacts& facts : allCauses()) {
    EXPECT_NE(manual.find(format("`%s`", facts.id)), std::string::npos) << facts.id;
    ids.emplace_back(facts.id);
  }
  const Texts released = splitLines(readText(sourcePath("tests/tools/host/released-causes.txt")));
  EXPECT_GT(released.size(), 60U);
  for (const std::string& id : released) EXPECT_EQ(std::ranges::count(ids, id), 1) << id;
}

TEST(HostBootstrap, EachProgramPicksByItsOwnVariable) {
  const std::vector<std::tuple<std::string, std::string, Exit>> cases{
      {"NCCL_SOCKET_IFNAME=^docker0", "bootstrap-on-loopback", Exit::kFindings},
      {"NCCL_SOCKET_IFNAME=lo", "bootstrap-on-loopback", Exit::kHealthy},
      {"NCCL_SOCKET_IFNAME=^lo,en,wl", "bootstrap-on-loopback", Exit::kFindings},  // docker0
      {"NCCL_SOCKET_IFNAME=^lo,docker", "", Exit::kHealthy},
      {"GLOO_SOCKET_IFNAME=enP7s7", "", Exit::kHealthy},
      {"GLOO_SOCKET_IFNAME=enP7", "socket-interface-absent", Exit::kFindings},  // Gloo takes no prefix
      {"GLOO_SOCKET_IFNAME=enP7s7,enp1s0f1np1", "socket-interface-absent", Exit::kFindings},
      {"VLLM_HOST_IP=192.168.100.10", "", Exit::kHealthy},
      {"VLLM_HOST_IP=192.168.100.11", "socket-interface-absent", Exit::kFindings},
      {"VLLM_HOST_IP=127.0.1.1", "bootstrap-on-loopback", Exit::kFindings}};
  for (const auto& [assignment, cause, status] : cases) {
    Examination host = sparkWith({assignment});
    host.host.interfaces.push_back({.name = "docker0", .up = true, .addresses = {{*Address::parse("172.17.0.1"), 16}}});
    EXPECT_EQ(causesOf(host), cause.empty() ? Texts{} : Texts{cause}) << assignment;
    EXPECT_EQ(diagnoseHost(host).exit(), status) << assignment;
  }
}

TEST(HostBootstrap, GloosDefaultIsAdviceOnlyWhereJobsStart) {
  for (const bool selected : {false, true}) {
    Examination host = sparkWith(selected ? Texts{"NCCL_NET_PLUGIN=spark"} : Texts{});
    host.system->nameIsLoopback = true;
    EXPECT_EQ(causesOf(host), selected ? Texts{"bootstrap-on-loopback"} : Texts{});
    EXPECT_EQ(diagnoseHost(host).exit(), Exit::kHealthy);
  }
}

TEST(HostBootstrap, AManagementInterfaceInTheSubnetOfAHalfIsNamed) {
  Examination host = healthySpark();
  host.host.interfaces[1].addresses = {{*Address::parse("192.168.101.77"), 24}};
  EXPECT_EQ(causesOf(host), Texts{"management-shares-subnet"});
  EXPECT_TRUE(mentions(printed(diagnoseHost(host)), {"enP7s7 is in the same subnet as enP2p1s0f0np0"}));
}

TEST(HostCauses, AMacvlanOnEachHalfIsEnoughInAPod) {
  Examination pod = loadSnapshot(fixturePath("pod-without-interfaces"));
  for (HalfInfo& half : pod.host.halves) {
    const auto index = static_cast<uint32_t>(10 + pod.host.interfaces.size());
    const Address address = *Address::parse(format("192.168.%u.1", index));
    pod.host.interfaces.push_back(
        {.name = format("net%u", index), .index = index, .up = true, .addresses = {{address, 24}}});
    half.gids = {{4, {address}, index}};
  }
  EXPECT_EQ(causesOf(pod), Texts{});
}

TEST(HostCauses, OnlyASparkIsToldToUpdateItsFirmware) {
  Examination host = loadSnapshot(fixturePath("pcie-x2"));
  host.host.halves.erase(host.host.halves.begin());
  const std::string text = printed(diagnoseHost(host));
  EXPECT_TRUE(mentions(text, {"pcie-narrow", "slot"}));
  EXPECT_FALSE(mentions(text, {"fwupd"}));
}

TEST(HostVerdict, WhatSeveralSnapshotsShareIsPrintedOnce) {
  const Home home;
  const std::vector<uint64_t> losses{0, 5328, 4911, 0};
  for (size_t number = 0; number < losses.size(); number++) {
    Examination host = healthySpark();
    host.host.name = format("spark-%zu", number);
    for (HalfInfo& half : host.host.halves) half.mtu = 1024;
    host.halfDetails[0].sinceBoot = {20000000, losses[number]};
    home.write(host.host.name + ".json", snapshotText(host));
  }
  const std::string text = home.run("spark-net doctor --from spark-*.json").output;
  EXPECT_TRUE(mentions(text, {"mtu-small on spark-0, spark-1, spark-2, spark-3\n", "Run on spark-3:",
                              "packet-loss-since-boot on spark-1\n", "packet-loss-since-boot on spark-2\n"}));
  EXPECT_EQ(text.find("mtu-small"), text.rfind("mtu-small"));
  EXPECT_EQ(text.find("counters", text.find("\nFine:")), std::string::npos) << text;
}

TEST(HostCauses, ABadSettingIsSplitIntoEvidenceAndRemedy) {
  const Examination host = sparkWith({"NCCL_SPARK_TUNER=maybe"});
  EXPECT_EQ(diagnoseHost(host).findings.at(0).evidence, "NCCL_SPARK_TUNER=maybe is not allowed");
  EXPECT_EQ(commandsOf(host), Texts{"unset NCCL_SPARK_TUNER"});
}

TEST(HostCauses, AHiddenDeviceMattersOnlyIfAPortLacksIt) {
  Examination host = healthySpark();
  host.host.halves.erase(host.host.halves.begin() + 3);
  EXPECT_EQ(causesOf(host), Texts{});
  host.host.halves.erase(host.host.halves.begin() + 2);
  EXPECT_EQ(causesOf(host), Texts{"device-unusable"});
}

TEST(HostCauses, AShellThatStartsNoJobsDoesNotFail) {
  for (const bool selected : {false, true}) {
    Examination host = sparkWith(selected ? Texts{"NCCL_NET_PLUGIN=spark"} : Texts{});
    host.libraries = {.nccl = {{"/usr/lib/libnccl.so.2", "2.28.9"}}};
    host.host.memlockBytes = 8 << 20;
    const Diagnosis diagnosis = diagnoseHost(host);
    EXPECT_EQ(std::ranges::count(diagnosis.findings, Severity::kProblem, &Finding::severity), selected ? 3 : 0);
    EXPECT_EQ(std::ranges::count(diagnosis.unchecked, "plugin", &Unchecked::check), selected ? 0 : 1);
  }
}

TEST(HostCauses, EveryFastCoreCountsHoweverHwlocSplitsThem) {
  Examination host = healthySpark();
  for (size_t cpu = 0; cpu < 20; ++cpu) {
    host.cpus->processes[0].cpus = CpuSet().set(cpu);
    EXPECT_EQ(causesOf(host), cpu % 10 < 5 ? Texts{"bound-to-slow-cores"} : Texts{}) << cpu;
  }
  host.cpus->processes = {{.name = "spark-net", .cpus = CpuSet().set(0)}};
  host.cpus->kinds = {{CpuSet().set(0), 4600}, {CpuSet().set(1), 4800}};
  EXPECT_EQ(causesOf(host), Texts{}) << "a favoured core does not make the others slow";
}

TEST(HostCauses, TheCpuLatencyDeviceMattersOnlyWhereItWouldBeUsed) {
  Examination turnedOff = sparkWith({"NCCL_SPARK_HOLD_CPU_LATENCY=0"});
  turnedOff.system->cpuLatencyDevice = SystemFacts::DeviceAccess::kDenied;
  EXPECT_EQ(causesOf(turnedOff), Texts{});
  Examination kernelWithout = healthySpark();
  kernelWithout.system->cpuLatencyDevice = SystemFacts::DeviceAccess::kAbsent;
  EXPECT_EQ(causesOf(kernelWithout), Texts{});
  EXPECT_TRUE(mentions(printed(diagnoseHost(loadSnapshot(examplePath()))), {"CPU idle states (the snapshot"}));
}

TEST(HostVerdict, AHealthyHostGetsTwoLines) {
  EXPECT_EQ(printed(diagnoseHost(healthySpark())),
            "Fine: devices, halves, PCIe, speed, MTU, addresses, bonds, counters, plugin, settings, NCCL release, "
            "bootstrap, memlock, kernel memory, CPU binding, CPU idle states\nAll clear.\n");
  EXPECT_TRUE(mentions(printed(diagnoseHost(healthySpark()), true), {"\033[32mAll clear."}));
}

TEST(HostVerdict, TwoSnapshotsOfOneHostNameEachCheckOnce) {
  Examination host = healthySpark();
  host.cpus.reset();
  Diagnosis diagnosis = diagnoseHost(host);
  diagnosis.merge(diagnoseHost(host));
  EXPECT_TRUE(mentions(printed(diagnosis), {"Not checked on spark-1: CPU binding (the snapshot"}));
}

TEST(HostVerdict, WhatWasNotReadIsNotFine) {
  Examination bare{.host = healthySpark().host, .cpus = CpuFacts{.error = "hwloc is absent"}};
  bare.host.name = "spark-2";
  bare.host.halves[0].pcieWidth = 0;
  Diagnosis diagnosis = diagnoseHost(bare);
  const Texts fine{"devices", "halves", "MTU", "addresses", "memlock"};
  EXPECT_EQ(diagnosis.fine, fine);
  EXPECT_TRUE(mentions(printed(diagnosis), {"Not checked on spark-2: CPU binding (hwloc is absent)", "All clear."}));

  diagnosis.merge(diagnoseHost(healthySpark()));
  EXPECT_EQ(diagnosis.fine, fine);
  diagnosis.merge(diagnoseHost(loadSnapshot(fixturePath("mtu-1500"))));
  EXPECT_EQ(diagnosis.fine, (Texts{"devices", "halves", "addresses", "memlock"}));
}

}  // namespace
}  // namespace spark::hosttest
