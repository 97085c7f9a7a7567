// `spark-net setup`, as an owner runs it on hosts that have nothing yet.
#include "spark/text.h"
#include "tests/lab/cases/nccl_ranks.h"
#include "tests/lab/rig/owned_hosts.h"

namespace spark::lab {
namespace {

constexpr Seconds kSetupPatience = 10 * kPatience;

class OwnersSetup : public NcclRanks {
 protected:
  // What they have mounted and started must not meet another case.
  void TearDown() override {
    hosts_.reset();
    NcclRanks::TearDown();
    lab().stop();
  }

  void unbox(std::string_view name, int wireMtu = layouts::kJumboMtu) {
    layouts::Layout layout = layouts::named(name);
    for (layouts::Node& node : layout.nodes)
      for (auto& port : node.ports) port.fill({.mtu = 1500});
    for (layouts::Wire& wire : layout.wires) wire.mtu = wireMtu;
    lab().stop();
    lab().build(layout);
    for (int node = 0; node < hostCount(); ++node) guest(node).shape(kManagement, 1000);
    hosts_.emplace(lab(), std::vector<std::string>{SPARK_NET_COMMAND, LAB_PLUGIN});
  }

  static int hostCount() { return static_cast<int>(lab().layout().nodes.size()); }

  static Job startSetup(const std::string& options, const std::vector<std::string>& typed) {
    std::string command = "echo $$ >setup.pid; exec ./spark-net setup --timeout 120 " + options;
    for (int node = 1; node < hostCount(); ++node) command += " " + guest(node).hostName();
    Job job = guest(0).start(OwnedHosts::asOwner(guest(0), command));
    for (const std::string& line : typed) job.type(line);
    return job;
  }

  // The password is typed once, and then taken for the same.
  static std::vector<std::string> withPasswords(std::vector<std::string> typed = {}) {
    typed.emplace_back(OwnedHosts::kPassword);
    typed.resize(typed.size() + hostCount() - 1);
    return typed;
  }

  static std::string setup(const std::string& options, const std::vector<std::string>& typed = {}) {
    const Transcript transcript = startSetup(options, typed).wait(kSetupPatience);
    if (full()) std::printf("setup %s: %s\n", options.c_str(), transcript.text().c_str());
    return transcript.output + transcript.errors;
  }

  static std::string onEach(const std::string& command) {
    std::string text;
    for (int node = 0; node < hostCount(); ++node) text += guest(node).run(command);
    return text;
  }

  static std::string network() { return onEach("ip -4 -o address | cut -d' ' -f2-7; cat /sys/class/net/en*/mtu"); }

  // Of /usr, what has been written over the lab's.
  static std::string files() {
    return onEach(
        format("cd %s; set -- etc var tmp %s.layers/upper; find \"$@\" -type f | sort | xargs md5sum; "
               "find etc var tmp dev/cpu_dma_latency -printf '%%p %%m %%U %%G\\n' | sort",
               OwnedHosts::kRoot, OwnedHosts::kRoot));
  }

  // A machine that is busy with something else can make a half slow.
  static void expectAllClear(const std::string& said) {
    if (measuring() || !mentions(said, "PROBLEM slow-")) {
      EXPECT_TRUE(mentions(said, "\nAll clear.\n"));
    }
    ASSERT_TRUE(mentions(said, "export NCCL_NET_PLUGIN=spark NCCL_NET=spark NCCL_SOCKET_IFNAME=enP7s7"));
  }

  void expectAJobToPassOnWhatWasInstalled() {
    start({"create", "all-reduce=8,1M", "destroy"});
    expectPass();
    EXPECT_EQ(alerts(), "");
  }

  std::string launcher(Environment environment, const std::vector<std::string>& words) const override {
    environment["NCCL_NET_PLUGIN"] = format("%s/usr/lib/x86_64-linux-gnu/libnccl-net-spark.so", OwnedHosts::kRoot);
    environment["NCCL_NET"] = "spark";
    return shellCommand(environment, words);
  }

  // As a reboot would.
  static void expectTheNetworkToBeRebuiltFromItsFiles() {
    const std::string before = network();
    for (const Nic half : kHalves)
      onEach(format("ip -4 address flush %1$s; ip link set %1$s mtu 1500", interfaceName(half).c_str()));
    EXPECT_NE(network(), before);
    onEach(
        OwnedHosts::asRoot("export PATH=/usr/local/bin:$PATH; rm -r /run/systemd/network; netplan generate; "
                           "systemctl reload-or-restart systemd-networkd"));
    EXPECT_TRUE(eventually([&] { return network() == before; })) << network() << before;
  }

 private:
  std::optional<OwnedHosts> hosts_;
};

TEST_F(OwnersSetup, TakesAPairToAJobAndBack) {
  unbox("SubnetPerHalf");
  const std::string bareFiles = files(), bareNetwork = network();
  EXPECT_TRUE(mentions(setup("--dry-run"), "give enP2p1s0f0np0 the address 192.168.101.11/24"));
  EXPECT_TRUE(mentions(setup("", {"n"}), "were not made"));
  EXPECT_EQ(files(), bareFiles);

  const std::string said = setup("", withPasswords({"y", "a wrong one"}));
  ASSERT_NO_FATAL_FAILURE(expectAllClear(said));
  EXPECT_TRUE(mentions(said, "That did not work") && mentions(said, "memlock") && mentions(said, "cpu_dma_latency"));
  expectAJobToPassOnWhatWasInstalled();

  const std::string setUpFiles = files();
  EXPECT_TRUE(mentions(setup(""), "Nothing needs to change"));
  EXPECT_EQ(files(), setUpFiles);
  expectTheNetworkToBeRebuiltFromItsFiles();

  EXPECT_TRUE(mentions(setup("--undo --yes", withPasswords()), "have been undone"));
  EXPECT_EQ(files(), bareFiles);
  EXPECT_EQ(network(), bareNetwork);
}

TEST_F(OwnersSetup, TakesARingOf4ToAJob) {
  unbox("RingOf4");
  // Four emulated hosts that share two cores take minutes to run netplan and to probe.
  ASSERT_NO_FATAL_FAILURE(expectAllClear(setup("--yes --confirm-within 600", withPasswords())));
  expectAJobToPassOnWhatWasInstalled();
  expectTheNetworkToBeRebuiltFromItsFiles();
}

TEST_F(OwnersSetup, KilledHalfwayLeavesEveryHostReachableAndAsItWas) {
  unbox("SubnetPerHalf");
  const std::string bareFiles = files(), bareNetwork = network();
  const Job job = startSetup("--yes --confirm-within 40", withPasswords());
  ASSERT_TRUE(eventually([&] { return !job.running() || mentions(network(), "192.168.100.11"); }, kSetupPatience));
  guest(0).run(OwnedHosts::asRoot("kill -KILL $(cat /home/owner/setup.pid)"));
  job.wait();
  EXPECT_NE(network(), bareNetwork) << job.transcript().text();
  EXPECT_EQ(guest(0).run(OwnedHosts::asOwner(guest(0), "ssh spark1 uname -n")), "spark1\n");
  EXPECT_TRUE(eventually([&] { return network() == bareNetwork; })) << network();
  setup("--undo --yes", withPasswords());
  EXPECT_EQ(files(), bareFiles);
}

TEST_F(OwnersSetup, KeepsTheSmallMtuWhereTheWireDropsJumboFrames) {
  unbox("SubnetPerHalf", 1500);
  EXPECT_TRUE(mentions(setup("--yes", withPasswords()), "drops jumbo frames"));
  EXPECT_TRUE(mentions(network(), "192.168.101.11/24"));
  EXPECT_FALSE(mentions(network(), "9000"));
  EXPECT_TRUE(mentions(setup("--keep-mtu"), "Nothing needs to change"));
}

}  // namespace
}  // namespace spark::lab
