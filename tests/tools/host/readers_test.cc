// Reading a host, from trees that the tests make.
#include "tools/host/readers.h"

#include "spark/text.h"
#include "tests/tools/host/support.h"

namespace spark::hosttest {
namespace {

TEST(HostReaders, TheEnvironmentBeatsTheUsersFileWhichBeatsTheSystems) {
  const TemporaryFolder root;
  root.write("home/.nccl.conf", "NCCL_NET=user\nNCCL_ALGO=user\n#NCCL_PROTO=comment\nMY_NCCL_PROTO=other\n");
  root.write("etc/nccl.conf", "NCCL_NET=system\nNCCL_ALGO=system\nNCCL_PROTO=system\n");
  root.write("named.conf", "NCCL_PROTO=named\n");
  const auto seen = [&](const Environment& environment) {
    return Examination{.variables = readVariables(environment, root.path(), "/home")}.environment();
  };
  EXPECT_EQ(readVariables({}, root.path(), "/home").size(), 5U);
  EXPECT_EQ(seen({"NCCL_NET="}), (Environment{"NCCL_NET=", "NCCL_ALGO=user", "NCCL_PROTO=system"}));
  EXPECT_EQ(seen({"NCCL_CONF_FILE=/named.conf"}),
            (Environment{"NCCL_CONF_FILE=/named.conf", "NCCL_PROTO=named", "NCCL_NET=system", "NCCL_ALGO=system"}));
}

TEST(HostReaders, OnlyAProfileLineThatCanBeCommentedOutIsNoted) {
  const TemporaryFolder root;
  root.write("home/.bashrc", "if true; then\n  export NCCL_NET=IB\nfi\nexport NCCL_NET=IB OTHER=1\n");
  root.write("etc/profile.d/nccl.sh", "export NCCL_NET=IB\n");
  EXPECT_EQ(readVariables({"NCCL_NET=IB"}, root.path(), "/home").at(0).profiles, Texts{"/etc/profile.d/nccl.sh"});
}

TEST(HostReaders, InterfacesAndTheSystem) {
  const TemporaryFolder root;
  root.write("sys/class/net/bond0/bonding/slaves", "enp1s0f0np0 enP2p1s0f0np0\n");
  root.write("sys/class/net/enp1s0f0np0/carrier_down_count", "31\n");
  root.write("sys/class/net/enp1s0f1np1/flags", "0x1003\n");
  root.write("sys/class/net/enP2p1s0f1np1/flags", "0x1002\n");
  root.write("proc/sys/net/ipv4/conf/all/arp_ignore", "1\n");
  root.write("run/NetworkManager/devices/3", "[device]\nmanaged=true\nconnection-uuid=12-ab\n");
  root.write("run/systemd/network/10-netplan-bond0.network", "");
  root.write("proc/meminfo", "MemTotal: 9 kB\nCmaTotal:   16 kB\nCmaFree:    32 kB\n");
  HostSnapshot host = healthySpark().host;
  host.interfaces.push_back({.name = "bond0"});

  const std::vector<InterfaceDetails> all = readInterfaceDetails(host, root.path());
  ASSERT_EQ(all.size(), 5U);
  EXPECT_EQ(std::tie(all[0].carrierLosses, all[0].arpIgnore, all[0].connection), std::tuple(31U, 1U, "12-ab"));
  EXPECT_TRUE(all[1].enabled && !all[3].enabled && all[4].inNetplan && !all[0].inNetplan);
  EXPECT_EQ(all[4].bondMembers, (Texts{"enp1s0f0np0", "enP2p1s0f0np0"}));
  const SystemFacts system = readSystem(root.path());
  EXPECT_TRUE(system.cmaTotalKib == 16U && system.cmaFreeKib == 32U && system.hasNetworkManager);
}

TEST(HostReaders, TellThePlaceTheDefaultRouteAndWhereTheNameLeads) {
  const TemporaryFolder root;
  EXPECT_EQ(readSystem(root.path()).place, Place::kHost);
  root.write(".dockerenv", "");
  root.write("proc/self/uid_map", "         0          0 4294967295\n");
  EXPECT_EQ(readSystem(root.path()).place, Place::kDocker);
  root.write("proc/self/uid_map", "         0       1000          1\n");
  EXPECT_EQ(readSystem(root.path()).place, Place::kRootless);

  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  root.write("etc/hosts", format("# Kubernetes-managed hosts file.\n127.0.1.1\tother %s # mine\n", name.data()));
  root.write("proc/net/route",
             "wlan0 00000000 010200C0 0003 0 0 600 00000000\neth0 00000000 010200C0 0003 0 0 100 00000000\n"
             "eth1 0064A8C0 00000000 0001 0 0 0 00FFFFFF\n");
  const SystemFacts system = readSystem(root.path());
  EXPECT_EQ(std::tuple(system.place, system.defaultRoute, system.nameIsLoopback),
            std::tuple(Place::kPod, "eth0", true));
}

TEST(HostReaders, CountersAreReadAgainOnlyIfTheyLookBad) {
  struct Counting final : Host {
    HostSnapshot scan(std::span<ibv_context* const> /*open*/) override { return {}; }
    std::optional<HalfCounters> counters(const HalfInfo& /*half*/) override { return now; }
    HalfCounters now{.packets = 50000};
  } host;
  const TemporaryFolder root;
  root.write("sys/class/infiniband/rocep1s0f0/device/numa_node", "1\n");
  root.write("sys/class/infiniband/rocep1s0f1/device/numa_node", "-1\n");
  const auto read = [&] {
    return readHalfDetails(host, healthySpark().host, root.path(), [&] { host.now = {52000, 9300}; });
  };
  EXPECT_TRUE(!read()[0].lately && read()[0].numaNode == 1U && !read()[1].numaNode);
  host.now.lossEvents = 9000;
  const HalfCounters lately = read()[0].lately.value();
  EXPECT_EQ(std::tie(lately.packets, lately.lossEvents), std::tuple(2000U, 300U));
}

TEST(HostReaders, ProcessesWithNcclAreFoundInAnyContainerAndOfAnyUser) {
  const TemporaryFolder root;
  const auto thread = [&](const std::string& folder, const std::string& name, const std::string& cpus) {
    root.write("proc/" + folder + "/comm", name + "\n");
    root.write("proc/" + folder + "/status", "Cpus_allowed:\t1\nCpus_allowed_list:\t" + cpus + "\n");
  };
  thread("self/task/1", "spark-net", "0-19");
  thread("9000001/task/1", "python3", "0");
  thread("9000001/task/2", "NCCL Progress", "5-6");
  root.write("proc/9000001/maps", "1-2 r--p 0 0:1 7  /usr/lib/libc.so.6\n2-3 r--p 0 0:1 8  /my venv/libnccl.so.2\n");
  root.write("proc/9000001/root/my venv/libnccl.so.2", "NCCL version %s ... NCCL version 2.30.4+cuda13.0");
  thread("9000002/task/1", "spark-service", "3");
  thread("9000003/task/1", "bash", "0");
  root.write("proc/9000003/maps", "1-2 r--p 0 0:1 7  /usr/lib/libc.so.6\n");

  const NcclProcesses found = findNcclProcesses(root.path());
  Texts cpus;
  for (const CpuFacts::Process& process : found.processes) cpus.push_back(cpuListText(process.cpus));
  EXPECT_EQ(cpus, (Texts{"0-19", "0,5-6", "3"}));
  ASSERT_EQ(found.libraries.size(), 1U);
  EXPECT_EQ(found.libraries[0].path + " " + found.libraries[0].release, "/my venv/libnccl.so.2 2.30.4");
}

TEST(HostReaders, CpuLists) {
  EXPECT_EQ(cpuListText(parseCpuList("8191,3,0-1,2,7").value()), "0-3,7,8191");
  for (const char* bad : {"8192", "3-1", "1-", "-1", "a", "1 2", "1,,2", "99999999999999999999"})
    EXPECT_FALSE(parseCpuList(bad)) << bad;
}

}  // namespace
}  // namespace spark::hosttest
