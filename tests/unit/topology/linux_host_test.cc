#include "topology/linux_host.h"

#include <net/if.h>
#include <netpacket/packet.h>

#include <deque>
#include <filesystem>

#include "tests/support/temporary_folder.h"
#include "tests/unit/topology/hosts.h"
#include "topology/linux_interfaces.h"

namespace spark::test {
namespace {

namespace fs = std::filesystem;

// Answers the queries that a snapshot makes, and refuses everything else.
class ListedDevices final : public Verbs {
 public:
  struct Device : ibv_device {
    std::vector<ibv_port_attr> ports;
    std::vector<ibv_gid_entry> gids;
    uint64_t guid = 0x1122;
    int openError = 0;
  };

  std::deque<Device> devices;
  int held = 0;  // lists and contexts not yet given back

  ibv_device** getDeviceList(int* count) override {
    list_.clear();
    for (Device& device : devices) list_.push_back(&device);
    *count = static_cast<int>(list_.size());
    list_.push_back(nullptr);
    ++held;
    return list_.data();
  }
  void freeDeviceList(ibv_device**) override { --held; }
  ibv_context* openDevice(ibv_device* device) override {
    open_ = static_cast<Device*>(device);
    errno = open_->openError;
    if (errno != 0) return nullptr;
    ++held;
    context_.device = device;
    return &context_;
  }
  int closeDevice(ibv_context*) override {
    --held;
    return 0;
  }
  int queryDevice(ibv_context*, ibv_device_attr* attributes) override {
    attributes->node_guid = htobe64(open_->guid);
    attributes->phys_port_cnt = static_cast<uint8_t>(open_->ports.size());
    return 0;
  }
  int queryPort(ibv_context*, uint8_t port, ibv_port_attr* attributes) override {
    *attributes = open_->ports.at(port - 1U);
    return 0;
  }
  int queryGids(ibv_context*, std::vector<ibv_gid_entry>* entries) override {
    *entries = open_->gids;
    return 0;
  }

  int getAsyncEvent(ibv_context*, ibv_async_event*) override { return ENOSYS; }
  void ackAsyncEvent(ibv_async_event*) override {}
  ibv_pd* allocPd(ibv_context*) override { return nullptr; }
  int deallocPd(ibv_pd*) override { return ENOSYS; }
  ibv_mr* regMr(ibv_pd*, void*, size_t, unsigned) override { return nullptr; }
  int deregMr(ibv_mr*) override { return ENOSYS; }
  ibv_comp_channel* createCompChannel(ibv_context*) override { return nullptr; }
  int destroyCompChannel(ibv_comp_channel*) override { return ENOSYS; }
  int takeCqEvent(ibv_comp_channel*) override { return ENOSYS; }
  ibv_cq* createCq(ibv_context*, int, void*, ibv_comp_channel*) override { return nullptr; }
  int destroyCq(ibv_cq*) override { return ENOSYS; }
  ibv_qp* createQp(ibv_pd*, ibv_qp_init_attr*) override { return nullptr; }
  int modifyQp(ibv_qp*, ibv_qp_attr*, int) override { return ENOSYS; }
  int queryEce(ibv_qp*, ibv_ece*) override { return ENOSYS; }
  int setEce(ibv_qp*, ibv_ece*) override { return ENOSYS; }
  int destroyQp(ibv_qp*) override { return ENOSYS; }

 private:
  std::vector<ibv_device*> list_;
  Device* open_ = nullptr;
  ibv_context context_{};
};

class LinuxHostTest : public testing::Test {
 protected:
  void TearDown() override { EXPECT_EQ(verbs_.held, 0); }

  void write(const std::string& path, const std::string& text) { root_.write(path, text + "\n"); }

  // With one Ethernet port at 2X NDR.
  ListedDevices::Device& addDevice(const std::string& name) {
    ListedDevices::Device& device = verbs_.devices.emplace_back();
    name.copy(device.name, sizeof(device.name) - 1);
    (root_.path() + "/" + name).copy(device.ibdev_path, sizeof(device.ibdev_path) - 1);
    device.ports = {{.state = IBV_PORT_ACTIVE,
                     .active_mtu = IBV_MTU_4096,
                     .active_width = 16,
                     .active_speed = 128,
                     .link_layer = IBV_LINK_LAYER_ETHERNET}};
    return device;
  }

  HostSnapshot snapshot() { return LinuxHost(&verbs_, "", root_.path()).snapshot(); }

  const support::TemporaryFolder root_;
  ListedDevices verbs_;
};

TEST_F(LinuxHostTest, ReadsAConnectXThroughItsDevicePath) {
  ibv_gid_entry gid{.gid_index = 5, .port_num = 1, .gid_type = IBV_GID_TYPE_ROCE_V2};
  gid.ndev_ifindex = if_nametoindex("lo");  // as an index from another namespace may happen to be
  std::copy_n(address("10.0.0.1").bytes.begin(), 16, gid.gid.raw);
  addDevice("mlx5_2").gids = {gid};
  write("/mlx5_2/ports/1/gid_attrs/ndevs/5", "enx");
  write("/0002:01:00.0/current_link_speed", "2.5 GT/s PCIe");
  write("/0002:01:00.0/current_link_width", "4");
  write("/0002:01:00.0/net/enx/phys_switch_id", "abcd");
  write("/0002:01:00.0/net/enx/phys_port_name", "p0");
  fs::create_symlink("../0002:01:00.0", root_.path() + "/mlx5_2/device");
  const HalfInfo expected{.name = "mlx5_2",
                          .nodeGuid = 0x1122,
                          .switchId = "abcd",
                          .portName = "p0",
                          .pciAddress = "0002:01:00.0",
                          .pcieGts = 2.5,
                          .pcieWidth = 4,
                          .interface = "enx",
                          .state = HalfInfo::State::kActive,
                          .mtu = 4096,
                          .wireMbps = 200000,
                          .gids = {{5, {address("10.0.0.1")}, 0}}};
  EXPECT_EQ(snapshot().halves, std::vector{expected});
}

TEST_F(LinuxHostTest, CopesWithOtherKindsOfDevice) {
  addDevice("rxe0");
  write("/rxe0/parent", "eth1");
  addDevice("mlx4_0").ports.push_back({.state = IBV_PORT_INIT, .link_layer = IBV_LINK_LAYER_INFINIBAND});
  addDevice("siw0").transport_type = IBV_TRANSPORT_IWARP;
  addDevice("mlx5_0").openError = EACCES;
  const HostSnapshot host = snapshot();
  ASSERT_EQ(host.halves.size(), 3U);
  EXPECT_EQ(host.halves[0].interface, "eth1");
  EXPECT_EQ(host.halves[0].pciAddress, "");
  EXPECT_NE(host.halves[1].key(), host.halves[2].key());
  EXPECT_TRUE(host.halves[2].infiniBand);
  EXPECT_EQ(host.halves[2].state, HalfInfo::State::kInit);
  EXPECT_TRUE(says(join(host.unusableDevices, ","), {"siw0 is neither", "mlx5_0 cannot be opened: Permission denied"}));
}

TEST_F(LinuxHostTest, SoftRoceIsDownAsSoonAsItsNetdevHasNoCarrier) {
  addDevice("rxe0");
  write("/rxe0/parent", "eth1");
  const auto state = [&] { return snapshot().halves.at(0).state; };
  EXPECT_EQ(state(), HalfInfo::State::kActive) << "a netdev that a container hides is no evidence";
  write("/sys/class/net/eth1/carrier", "1");
  EXPECT_EQ(state(), HalfInfo::State::kActive);
  write("/sys/class/net/eth1/carrier", "0");
  EXPECT_EQ(state(), HalfInfo::State::kDown);
}

TEST_F(LinuxHostTest, DevicesWithNoGuidGetKeysOfTheirOwn) {
  addDevice("mlx5_0").guid = 0;
  addDevice("mlx5_1").guid = 0;
  write("/proc/sys/kernel/random/boot_id", "one host");
  const HostSnapshot host = snapshot();
  EXPECT_NE(host.halves.at(0).key(), host.halves.at(1).key());
  EXPECT_EQ(snapshot().halves, host.halves);
  write("/proc/sys/kernel/random/boot_id", "another");
  EXPECT_NE(snapshot().halves.at(0).key(), host.halves[0].key());
}

TEST_F(LinuxHostTest, ReadsWhatExplainsAMissingDevice) {
  const HostSnapshot empty = LinuxHost(nullptr, "not found", root_.path()).snapshot();
  EXPECT_EQ(empty.verbsError, "not found");
  EXPECT_FALSE(empty.hasDeviceFiles || empty.hasNicOnPciBus || empty.hasIpcLock);

  write("/dev/infiniband/uverbs0", "");
  write("/sys/class/infiniband/mlx5_0/node_guid", "");
  write("/sys/bus/pci/devices/0000:01:00.0/vendor", "0x15b3");
  write("/sys/bus/pci/devices/0000:01:00.0/class", "0x020000");
  write("/proc/self/status", "CapPrm:\t0000000000000000\nCapEff:\t0000000000004000");
  const HostSnapshot host = snapshot();
  EXPECT_TRUE(host.hasDeviceFiles && host.hasNicOnPciBus && host.hasIpcLock);
  EXPECT_EQ(host.sysfsDevices, Names{"mlx5_0"});
  write("/proc/self/uid_map", "         0       1000          1");
  EXPECT_FALSE(snapshot().hasIpcLock);
}

TEST_F(LinuxHostTest, SumsCountersUnderEitherDriversNames) {
  addDevice("mlx5_0");
  write("/mlx5_0/ports/1/counters/port_xmit_packets", "100");
  write("/mlx5_0/ports/1/counters/port_rcv_packets", "20");
  write("/mlx5_0/ports/1/hw_counters/packet_seq_err", "3");
  write("/mlx5_0/ports/1/hw_counters/rp_cnp_handled", "4");
  addDevice("rxe0");
  write("/rxe0/ports/1/hw_counters/sent_pkts", "50");
  write("/rxe0/ports/1/hw_counters/completer_retry_err", "6");
  const auto totals = [&](const std::string& name) {
    const HalfCounters counters = LinuxHost(&verbs_, "", root_.path()).counters({.name = name}).value();
    return std::vector{counters.packets, counters.lossEvents, counters.congestionEvents};
  };
  EXPECT_EQ(totals("mlx5_0"), (std::vector<uint64_t>{120, 3, 4}));
  EXPECT_EQ(totals("rxe0"), (std::vector<uint64_t>{50, 6, 0}));
  addDevice("mlx5_1");
  write("/mlx5_1/ports/1/counters/port_xmit_packets", "100");
  for (const char* hidden : {"mlx5_1", "gone"})
    EXPECT_FALSE(LinuxHost(&verbs_, "", root_.path()).counters({.name = hidden})) << hidden;
}

TEST_F(LinuxHostTest, TellsKindsOfInterfaceApart) {
  write("/sys/class/net/wl0/uevent", "DEVTYPE=wlan\nINTERFACE=wl0");
  write("/sys/class/net/br0/uevent", "DEVTYPE=bridge");
  write("/sys/class/net/wg0/type", "65534");
  write("/sys/class/net/ib0/type", "32");
  const auto kindOf = [&](std::string name) {
    const ifaddrs entry{.ifa_name = name.data()};
    return describeInterfaces(&entry, root_.path()).at(0).kind;
  };
  EXPECT_EQ(kindOf("wl0"), Interface::Kind::kWireless);
  EXPECT_EQ(kindOf("br0"), Interface::Kind::kBridge);
  EXPECT_EQ(kindOf("wg0"), Interface::Kind::kTunnel);
  EXPECT_EQ(kindOf("ib0"), Interface::Kind::kWired);
}

TEST_F(LinuxHostTest, ReadsVlanIdAndTentativeAddress) {
  write("/sys/class/net/v7/uevent", "DEVTYPE=vlan");
  write("/sys/class/net/v7/mtu", "9000");
  write("/sys/class/net/v7/speed", "-1");
  write("/proc/net/vlan/v7", "v7  VID: 7\t REORDER_HDR: 1");
  write("/proc/net/if_inet6", "fd000000000000000000000000000001 1a 40 00 c0       v7");
  sockaddr_ll link{.sll_family = AF_PACKET, .sll_ifindex = 0x1a};
  sockaddr_in6 owned{.sin6_family = AF_INET6};
  sockaddr_in6 mask = owned;
  inet_pton(AF_INET6, "fd00::1", &owned.sin6_addr);
  inet_pton(AF_INET6, "ffff:ffff:ffff:ffff::", &mask.sin6_addr);
  std::string name = "v7";
  const unsigned flags = IFF_UP | IFF_RUNNING;
  ifaddrs second{nullptr, name.data(), flags, reinterpret_cast<sockaddr*>(&owned), reinterpret_cast<sockaddr*>(&mask)};
  const ifaddrs first{&second, name.data(), flags, reinterpret_cast<sockaddr*>(&link)};
  const Interface expected{
      .name = "v7", .index = 0x1a, .up = true, .mtu = 9000, .vlan = 7, .addresses = {{address("fd00::1"), 64, true}}};
  EXPECT_EQ(describeInterfaces(&first, root_.path()), std::vector{expected});
}

TEST(LinuxHost, SeesTheRealLoopback) {
  const std::vector<Interface> interfaces = LinuxHost(nullptr, "unused").snapshot().interfaces;
  const auto lo = std::find_if(interfaces.begin(), interfaces.end(), [](auto& seen) { return seen.name == "lo"; });
  ASSERT_NE(lo, interfaces.end());
  EXPECT_EQ(lo->kind, Interface::Kind::kLoopback);
  EXPECT_EQ(lo->addresses.at(0), withPrefix("127.0.0.1/8"));
}

}  // namespace
}  // namespace spark::test
