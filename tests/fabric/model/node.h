// A host's hardware and addressing: its interfaces, ports and halves, with the faults that each can suffer.
#pragma once

#include <infiniband/verbs.h>

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "spark/clock.h"
#include "tests/fabric/model/packet.h"
#include "topology/snapshot.h"

namespace spark::fabric {

class Fabric;
class Half;
class Nic;
class Node;
class Port;
class QueuePair;
struct MemoryRegion;

constexpr uint32_t kRoceHeaderBytes = 96;  // what a netdev's MTU must hold beside the payload
constexpr uint32_t kGidTableSize = 255;

// Serves one transfer at a time, in one direction.
class Channel {
 public:
  // Returns when the transfer ends.
  Time reserve(Time now, double nanoseconds) {
    return freeAt_ = std::max(freeAt_, now) + Duration(static_cast<int64_t>(nanoseconds));
  }

 private:
  Time freeAt_;
};

struct Duplex {
  Channel out, in;
};

// One layer-2 domain: a cable between two ports, or a switch.
struct Segment {
  bool isSwitch = false;
  uint32_t mtu = 9216;  // the most it passes, whatever the ends claim
  std::vector<Port*> ports;
};

struct PcieLink {
  double gts = 32;
  uint32_t width = 4;
  Duplex channels;

  double bytesPerNanosecond() const { return 111.7 / 8 * (gts / 32) * (width / 4.0); }
};

class Netdev {
 public:
  enum class LinkLocal { kFromMac, kStablePrivacy, kNone };

  Netdev(Node& owner, Interface description, Half* ofHalf) : node(owner), half(ofHalf), info_(std::move(description)) {}

  // Addresses are written "192.168.100.1/24" or "fd00::1/64".
  void addAddress(const std::string& address);
  void removeAddress(const std::string& address);
  // Replaces all but the IPv6 link-local address.
  void setAddresses(const std::vector<std::string>& addresses);
  // Only for a half's interfaces. kNone stands for IPv6 being disabled.
  void setLinkLocal(LinkLocal mode);
  void setMtu(uint32_t mtu);
  void setUp(bool up);
  // Drops TCP that arrives here for a listener. RoCE bypasses it.
  void setFirewalled(bool firewalled);

  const std::string& name() const { return info_.name; }
  const Interface& configuration() const { return info_; }
  // As the kernel would list it now.
  Interface describe() const;
  bool exists() const;
  bool enabled() const;
  bool running() const;
  bool firewalled() const { return firewalled_; }
  bool owns(const Address& address) const;
  // This interface's address in the subnet of `address`.
  std::optional<Address> addressNear(const Address& address) const;

  Node& node;
  Half* const half;  // null unless it is a half's interface or a VLAN on one
  uint64_t tcpBytesSent = 0;
  uint64_t tcpBytesReceived = 0;
  Channel tcpChannel;

 private:
  friend class Node;
  Interface info_;  // `up` is the administrative state
  bool firewalled_ = false;
};

class Port {
 public:
  explicit Port(Node& owner) : node(owner) {}

  void pullCable() { setPlugged(false); }
  void setPlugged(bool plugged);
  void setMtu(uint32_t mtu);  // of every half
  bool hasCarrier() const;

  Node& node;
  std::vector<Half*> halves;
  Segment* segment = nullptr;
  uint32_t wireMbps = 200000;
  Duplex wire;

 private:
  bool lit() const;
  bool plugged_ = true;
};

// The default value is health.
struct Faults {
  enum class Loss { kNone, kThenQpError, kThenDeviceFatal };

  bool dropOutgoing = false;  // silently: RoCE, neighbour resolution and TCP alike
  bool dropIncoming = false;
  bool dropAcks = false;    // those that this half sends
  double loss = 0;          // share of packets: slows the half and moves its loss counters
  double speed = 1;         // share of its speed, with clean counters
  double packetLoss = 0;    // share of the packets that it sends which vanish one by one, acknowledgements too
  uint64_t losePacket = 0;  // the packet of this number vanishes, counted as Traffic::packetsOffered
  std::optional<uint8_t> dropsClass;  // what it sends in this traffic class vanishes
  uint32_t largestPayload = 4096;     // sending a larger packet puts the QP in error, as a full qdisc does on Soft-RoCE
  Duration delay{};  // what it sends now arrives this much later, overtaken by what it sends afterwards
  // The next write-with-immediate that brings data is acknowledged and never delivered. Happens once.
  Loss loseAcknowledged = Loss::kNone;
};

struct Traffic {
  uint64_t bytesSent = 0;  // RDMA payload, retransmissions included
  uint64_t bytesReceived = 0;
  uint64_t packetsSent = 0;
  uint64_t packetsReceived = 0;
  uint64_t packetsOffered = 0;  // to the wire, whether or not they vanished there
  uint64_t lossEvents = 0;
  uint64_t congestionEvents = 0;
  uint64_t receiverNotReady = 0;
  uint64_t accessErrors = 0;  // writes refused for their key, bounds or rights
};

struct GidSlot {
  Gid gid;
  Netdev* netdev = nullptr;  // null while the slot is empty
  int users = 0;             // QPs, which keep an emptied slot from being used again
};

class Half {
 public:
  Half(Port& ofPort, PcieLink& behind, uint32_t position, HalfInfo identity);

  void addAddress(const std::string& address) { netdev->addAddress(address); }
  Netdev& addVlan(uint16_t id);
  // Lays the GID table out anew with holes, as a container sees it. Only before QPs exist.
  void spreadGids(uint32_t first, uint32_t stride);
  // InfiniBand only. Without a subnet manager the port stays in INIT.
  void setSubnetManager(bool running);

  void setUp(bool up) { netdev->setUp(up); }
  void setFaults(const Faults& faults);
  const Faults& faults() const { return faults_; }
  // Forces the connected QPs with the lowest numbers into error. Returns how many there were.
  int failQps(int count = 1 << 30);
  bool failQp(uint32_t number);

  const std::string& name() const { return identity_.name; }
  bool infiniBand() const { return identity_.infiniBand; }
  HalfInfo describe() const;
  HalfInfo::State state() const;
  bool active() const { return state() == HalfInfo::State::kActive; }
  uint32_t activeMtu() const;
  uint16_t lid() const;
  Address defaultGid() const;
  const GidSlot* findGid(const Gid& gid, std::optional<uint16_t> vlan = std::nullopt) const;

  // Gives a QP that has something to send its turns, round robin.
  void schedule(std::weak_ptr<QueuePair> qp);
  // Whether the next packet that it sends vanishes.
  bool losesPacket();
  void arrive(Packet packet);

  Node& node;
  Port& port;
  PcieLink& link;
  const uint32_t index;  // in its node
  Netdev* netdev = nullptr;
  Traffic traffic;
  std::vector<GidSlot> gids;
  std::map<uint32_t, QueuePair*> qps;         // by number
  std::map<uint32_t, MemoryRegion*> regions;  // by remote key

 private:
  friend class Node;
  void refresh();
  bool refreshGids();
  void announceState();
  std::vector<GidSlot> wantedGids() const;
  void takeTurn();
  Time occupy(Channel Duplex::*direction, const Packet& packet);
  void deliver(Packet& packet);

  HalfInfo identity_;
  Faults faults_;
  bool subnetManager_ = true;
  bool hadCarrier_ = false;
  bool announcedActive_ = false;
  Time announceAt_{};
  uint32_t firstGid_ = 0;
  uint32_t gidStride_ = 1;
  Duplex channels_;
  std::deque<std::weak_ptr<QueuePair>> waiting_;
  bool sending_ = false;
};

struct NodeOptions {
  enum class Model { kSpark, kInfiniBand, kNoNic };

  Model model = Model::kSpark;
  bool mlx5Names = false;
  bool wifi = true;
  unsigned halvesPerPort = 2;
};

class Node {
 public:
  // Node N has 10.200.0.N+1 on its management interface, 10.200.1.N+1 on Wi-Fi, and 172.17.0.1 on docker0.
  Node(Fabric& owner, uint32_t position, std::string hostName, NodeOptions options);
  Node(const Node&) = delete;

  Port& port(size_t number) { return ports.at(number); }
  // Side 0 is the half in PCI domain 0000, side 1 its twin in 0002.
  Half& half(size_t portNumber, size_t side) { return *port(portNumber).halves.at(side); }
  Half* findHalf(const std::string& deviceName);
  Netdev& netdev(const std::string& interfaceName);
  Netdev& management() { return netdev("enP7s7"); }
  Netdev& wifi() { return netdev("wlP9s9"); }
  Netdev& addNetdev(Interface description, Half* ofHalf = nullptr);
  Netdev* ownerOf(const Address& address);

  // The NIC leaves the PCI bus, and comes back. Contexts opened before never work again.
  void setDevicesPresent(bool present);
  bool devicesPresent() const { return devicesPresent_; }
  // Nothing on the host runs or answers, but its links stay lit.
  void setFrozen(bool frozen);
  bool frozen() const { return frozen_; }
  // All that it sends is lost, on every interface. It still hears the others.
  void setMuted(bool muted);
  bool muted() const { return muted_; }

  // Brings GID tables and port states up to date, raising their events.
  void refresh();

  Fabric& fabric;
  const uint32_t index;
  const std::string name;
  bool arpIgnore = false;
  uint32_t eceOptions = 0x30000002;  // as Sparks log them; 0 for a device without ECE
  bool refusesRelaxedOrdering = false;
  uint32_t firstQpNumber = 0x100;
  std::array<PcieLink, 2> links;
  std::deque<Port> ports;
  std::deque<Half> halves;
  std::deque<Netdev> netdevs;
  std::vector<Nic*> nics;

 private:
  void addSparkHalves(const NodeOptions& options);
  void addInfiniBandHalf();
  Half& addHalf(Port& ofPort, PcieLink& link, const HalfInfo& identity);
  uint64_t baseGuid() const;

  uint32_t nextInterfaceIndex_ = 100000;  // matches no real interface
  bool devicesPresent_ = true;
  bool frozen_ = false;
  bool muted_ = false;
};

}  // namespace spark::fabric
