// The commands that doctor prints. Those that change only a user's files are pasted into a shell.
#include "tools/host/remedies.h"

#include "spark/text.h"
#include "tests/tools/host/support.h"
#include "tools/host/readers.h"

namespace spark::hosttest {
namespace {

TEST(Remedies, AChangeIsMadeAtOnceAndThenKeptByWhatTheHostHas) {
  Examination host = healthySpark();
  const auto commands = [&] { return commandsOf(host, {change::SetMtu{"enp1s0f0np0", 9000}}); };
  const std::string atOnce = "sudo ip link set dev enp1s0f0np0 mtu 9000";
  EXPECT_EQ(commands(), (Texts{atOnce, "sudo netplan set --origin-hint 90-spark-net ethernets.enp1s0f0np0.mtu=9000",
                               "sudo netplan apply"}));

  host.interfaceDetails = {{{.name = "enp1s0f0np0", .connection = "12-ab"}}};
  EXPECT_EQ(commands(),
            (Texts{atOnce, "sudo nmcli connection modify 12-ab connection.autoconnect yes 802-3-ethernet.mtu 9000",
                   "sudo nmcli connection up 12-ab"}));

  host.interfaceDetails->clear();
  host.host.interfaces[2].addresses.clear();
  host.system = {.hasNetworkManager = true};
  EXPECT_TRUE(mentions(commands().at(1), {"nmcli connection show spark-net-enp1s0f0np0 >/dev/null 2>&1 || sudo nmcli "
                                          "connection add",
                                          "ifname enp1s0f0np0"}));

  host.system = {.root = true};
  ASSERT_EQ(commands().size(), 2U);
  EXPECT_EQ("sudo " + commands()[0], atOnce);
  EXPECT_TRUE(mentions(commands()[1], {"RUN+=\"/sbin/ip link set dev enp1s0f0np0 mtu 9000\"' | tee /etc/udev/"}));
}

TEST(Remedies, NoNewProfileDisplacesAnAddress) {
  for (const bool hasNetplan : {false, true}) {
    Examination host = healthySpark();
    host.interfaceDetails->clear();
    host.system = {.hasNetplan = hasNetplan, .hasNetworkManager = true};
    // The second interface is down, so whether a profile has an address for it cannot be seen.
    for (const Texts& steps : {commandsOf(host, {change::SetMtu{"enp1s0f0np0", 9000}}),
                               commandsOf(host, {change::BringUp{"enp1s0f1np1"}})}) {
      ASSERT_EQ(steps.size(), 2U);
      EXPECT_TRUE(mentions(steps[1], {"/etc/udev/rules.d/"}));
    }
    EXPECT_TRUE(mentions(commandsOf(host, {change::AddAddress{"enp1s0f0np0", "192.0.2.1/24"}}).back(),
                         {hasNetplan ? "netplan apply" : "nmcli connection up"}));
  }
}

TEST(Remedies, NetplanIsAppliedOnceAndLast) {
  const Texts commands = commandsOf(healthySpark(), {change::SetMtu{"enp1s0f0np0", 9000}, change::SetMtu{"a.b", 9000}});
  EXPECT_EQ(std::ranges::count(commands, "sudo netplan apply"), 1);
  EXPECT_EQ(commands.back(), "sudo netplan apply");
  EXPECT_TRUE(mentions(commands.at(3), {"'ethernets.a\\.b.mtu=9000'"}));
}

TEST(Remedies, InAContainerTheNetworkIsMendedOutsideIt) {
  Examination host = loadSnapshot(fixturePath("mtu-1500"));
  host.system = {.place = Place::kDocker, .root = true};
  EXPECT_TRUE(mentions(printed(diagnoseHost(host)), {"outside the container", "sudo ip link set"}));
}

TEST(Remedies, EachKindOfContainerGetsItsOwn) {
  const auto said = [](const char* fixture, Place place) {
    Examination host = loadSnapshot(fixturePath(fixture));
    if (!host.system) host.system.emplace();
    host.system->place = place;
    return printed(diagnoseHost(parseSnapshot(snapshotText(host), "it")));
  };
  EXPECT_TRUE(mentions(said("container-memlock", Place::kPod), {"IPC_LOCK"}));
  EXPECT_TRUE(mentions(said("container-memlock", Place::kRootless), {"outside the container:", "limits.d"}));
  EXPECT_TRUE(mentions(said("pod-without-interfaces", Place::kPod), {"hostNetwork: true", "macvlan"}));
  EXPECT_TRUE(mentions(said("mtu-1500", Place::kPod), {"Run on the Kubernetes node of spark-1:"}));
  EXPECT_TRUE(mentions(said("container-without-devices", Place::kHost), {"modprobe ib_uverbs"}));
  for (const char* fixture : {"container-memlock", "container-without-cpu-latency", "container-without-devices",
                              "one-device-file-missing", "plugin-spcx-over-nccl-conf", "pod-without-interfaces"})
    for (const char* flag : {"docker", " --device", " --ulimit", " --network"})
      EXPECT_FALSE(mentions(said(fixture, Place::kPod), {flag})) << fixture << flag;
}

TEST(Remedies, ComeInAnOrderThatWorks) {
  const Texts commands = commandsOf(healthySpark(), {change::AddAddress{"enp1s0f0np0", "192.0.2.1/24"},
                                                     change::BringUp{"enp1s0f0np0"}, change::LoadModule{"mlx5_ib"}});
  EXPECT_EQ(Texts(commands.begin(), commands.begin() + 3),
            (Texts{"sudo modprobe mlx5_ib", "sudo ip link set dev enp1s0f0np0 up",
                   "sudo ip address replace 192.0.2.1/24 dev enp1s0f0np0"}));
  const Diagnosis diagnosis{.findings = {{Cause::kMemlockLow}, {Cause::kMtuSmall}, {Cause::kHalfDown}}};
  const std::string text = printed(diagnosis);
  EXPECT_TRUE(text.find("half-down") < text.find("mtu-small") && text.find("mtu-small") < text.find("memlock-low"));
}

TEST(Remedies, AProposedAddressIsInAFreeSubnet) {
  Examination host = healthySpark();
  const auto strip = [&](size_t half) {
    host.host.halves[half].gids.resize(2);
    host.host.interfaces[2 + half].addresses.erase(host.host.interfaces[2 + half].addresses.begin());
  };
  strip(2);
  EXPECT_EQ(commandsOf(host).at(0), "sudo ip address replace 192.168.101.10/24 dev enP2p1s0f0np0");
  host.host.interfaces[6].addresses = {{*Address::parse("192.168.101.77"), 24}};
  EXPECT_EQ(commandsOf(host).at(0), "sudo ip address replace 192.168.200.10/24 dev enP2p1s0f0np0");
  strip(0);
  EXPECT_TRUE(mentions(join(commandsOf(host), "\n"),
                       {"192.168.100.21/24 dev enp1s0f0np0", "192.168.200.21/24 dev enP2p1s0f0np0"}));
}

TEST(Remedies, BothEndsOfOneCableGetOneSubnetWhicheverPortsItJoins) {
  for (const size_t cabledPort : {0, 1}) {
    Examination host = healthySpark();
    for (size_t at = 0; at < host.host.halves.size(); ++at) {
      host.host.halves[at].state = at % 2 == cabledPort ? HalfInfo::State::kActive : HalfInfo::State::kDown;
      host.host.halves[at].gids.resize(2);
      host.host.interfaces[2 + at].addresses.clear();
    }
    EXPECT_TRUE(
        mentions(join(commandsOf(host), "\n"), {"192.168.100.21/24 dev enp1s0f", "192.168.101.21/24 dev enP2p1s0f"}));
  }
}

TEST(Remedies, ANameFromASnapshotCannotAddACommand) {
  for (const std::string name : {"a;touch x", "$(touch x)", "a'b", "a\ntouch x", "-x", "a\"b", "\033[2J"}) {
    Examination host = loadSnapshot(fixturePath("mtu-1500"));
    host.host.name = host.host.halves[0].interface = host.host.halves[1].interface = host.host.halves[0].name = name;
    host.variables = {{{.name = "NCCL_SPARK_" + name + "$", .value = "1"}}};
    EXPECT_EQ(commandsOf(host), Texts{}) << name;
    const std::string text = printed(diagnoseHost(host));
    EXPECT_EQ(text.find('\033'), std::string::npos);
    EXPECT_EQ(text.find("\ntouch"), std::string::npos);
  }
  const Home home;
  const std::string file = "it's $(touch x); a.conf";
  home.write(file, "NCCL_NET=IB\n");
  const Examination host{.variables = {{{.name = "NCCL_NET", .value = "IB", .file = file}}}};
  EXPECT_EQ(home.run(commandsOf(host, {change::UnsetVariable{"NCCL_NET"}}).at(0) + " && test ! -e x").status, 0);
  EXPECT_EQ(home.read(file), "# NCCL_NET=IB\n");
}

TEST(Remedies, AUsersFolderIsNotPutOnEveryProgramsLoaderPath) {
  Examination host = healthySpark();
  host.libraries = {.pluginNearby = "/home/me/spark net/libnccl-net-spark.so"};
  EXPECT_EQ(commandsOf(host),
            (Texts{"export LD_LIBRARY_PATH='/home/me/spark net'${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}",
                   "sudo install -D -m 644 -t /usr/local/lib '/home/me/spark net/libnccl-net-spark.so'",
                   "echo /usr/local/lib | sudo tee /etc/ld.so.conf.d/spark-net.conf", "sudo ldconfig"}));
}

// As after a new login in a home folder that holds the files.
Examination afterLogin(const Home& home) {
  Environment environment;
  std::istringstream lines(home.run("touch .bashrc; . ./.bashrc; env").output);
  for (std::string line; std::getline(lines, line);) environment.push_back(line);
  Examination host = healthySpark();
  host.variables = readVariables(environment, home.path() + "/", ".");
  return host;
}

TEST(Remedies, PastingThemClearsAVariableForGood) {
  const Home home;
  home.write(".bashrc", "export NCCL_NET=IB\nexport NCCL_NET_PLUGIN=none\nexport NCCL_DEBUG=WARN\n");
  home.write(".nccl.conf", "NCCL_MIN_NCHANNELS=32\nNCCL_NET=Socket\nNCCL_IB_GID_INDEX=9\nNCCL_ALGO=Ring");
  const Examination before = afterLogin(home);
  EXPECT_EQ(causesOf(before), (Texts{"gid-index-wrong", "plugin-bypassed", "plugin-not-selected", "channels-raised"}));
  EXPECT_EQ(
      home.run(". ./.bashrc; set -e\n" + join(commandsOf(before), "\n") + "\necho $NCCL_NET/$NCCL_NET_PLUGIN").output,
      "/spark\n");
  EXPECT_EQ(causesOf(afterLogin(home)), Texts{});
  EXPECT_EQ(afterLogin(home).environment(), (Environment{"NCCL_DEBUG=WARN", "NCCL_ALGO=Ring"}))
      << "no later job gets the plugin unasked";
}

TEST(Remedies, ALineThatIsRightIsKept) {
  const Home home;
  home.write(".nccl.conf", "NCCL_NET_PLUGIN=none\nNCCL_NET_PLUGIN=spark\n");
  home.run(join(commandsOf(afterLogin(home)), "\n"));
  EXPECT_EQ(home.read(".nccl.conf"), "# NCCL_NET_PLUGIN=none\nNCCL_NET_PLUGIN=spark\n");
}

TEST(Remedies, PastingThemRepairsALineOfNcclConf) {
  for (const std::string line :
       {"export NCCL_NET_PLUGIN=spark", "NCCL_NET_PLUGIN = spark", "NCCL_NET_PLUGIN=\"spark\"",
        "NCCL_NET_PLUGIN=spark\r", "\xef\xbb\xbfNCCL_NET_PLUGIN=spark", "NCCL_NET_PLUGIN=spark # ours"}) {
    const Home home;
    home.write(".nccl.conf", line + "\n# NCCL_NET_PLUGIN = none\n");
    EXPECT_EQ(causesOf(afterLogin(home)), Texts{"nccl-conf-misread"}) << line;
    home.run(join(commandsOf(afterLogin(home)), "\n"));
    EXPECT_EQ(home.read(".nccl.conf"), "NCCL_NET_PLUGIN=spark\n# NCCL_NET_PLUGIN = none\n") << line;
  }
}

}  // namespace
}  // namespace spark::hosttest
