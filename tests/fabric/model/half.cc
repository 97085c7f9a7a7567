#include <cmath>

#include "spark/text.h"
#include "tests/fabric/model/fabric.h"
#include "tests/fabric/model/nic.h"
#include "tests/fabric/model/queue_pair.h"

namespace spark::fabric {
namespace {

constexpr double kBurstNanoseconds = 55;   // makes 109 Gb/s of the link's 111.7
constexpr double kFramingBytes = 82;       // per packet: makes 24.51 GB/s of a 200 Gb/s wire at MTU 4096
constexpr double kGoBackNExponent = 2.37;  // 75% loss leaves 0.5 GB/s
constexpr uint16_t kUnassignedLid = 65535;

}  // namespace

Half::Half(Port& ofPort, PcieLink& behind, uint32_t position, HalfInfo identity)
    : node(ofPort.node), port(ofPort), link(behind), index(position), identity_(std::move(identity)) {}

Netdev& Half::addVlan(uint16_t id) {
  return node.addNetdev({.name = format("v%u.%u", index, id), .mtu = netdev->configuration().mtu, .vlan = id}, this);
}

void Half::spreadGids(uint32_t first, uint32_t stride) {
  firstGid_ = first;
  gidStride_ = stride;
  gids.clear();
  node.fabric.changed();
}

void Half::setSubnetManager(bool running) {
  subnetManager_ = running;
  node.fabric.changed();
}

void Half::setFaults(const Faults& faults) {
  faults_ = faults;
  node.fabric.changed();
}

int Half::failQps(int count) {
  int failed = 0;
  for (const auto& [number, qp] : qps)
    if (failed < count && failQp(number)) ++failed;
  return failed;
}

bool Half::failQp(uint32_t number) {
  const auto found = qps.find(number);
  if (found == qps.end() || !found->second->connected()) return false;
  found->second->fail(IBV_EVENT_QP_FATAL);
  return true;
}

HalfInfo Half::describe() const {
  HalfInfo result = identity_;
  result.pcieGts = link.gts;
  result.pcieWidth = link.width;
  result.state = state();
  result.mtu = activeMtu();
  result.wireMbps = result.state == HalfInfo::State::kDown ? 40000 : port.wireMbps;  // 4X QDR
  result.lid = lid();
  for (uint32_t slot = 0; slot < gids.size(); ++slot)
    if (const Netdev* owner = gids[slot].netdev)
      result.gids.push_back({slot, gids[slot].gid, infiniBand() ? 0 : owner->configuration().index});
  return result;
}

HalfInfo::State Half::state() const {
  if (!port.hasCarrier() || !netdev->enabled()) return HalfInfo::State::kDown;
  return subnetManager_ ? HalfInfo::State::kActive : HalfInfo::State::kInit;
}

uint32_t Half::activeMtu() const {
  uint32_t mtu = 4096;
  while (!infiniBand() && mtu > 256 && mtu + kRoceHeaderBytes > netdev->configuration().mtu) mtu /= 2;
  return mtu;
}

uint16_t Half::lid() const {
  if (!infiniBand()) return 0;
  return subnetManager_ ? node.index + 1 : kUnassignedLid;
}

Address Half::defaultGid() const {
  Address address{{0xfe, 0x80}};
  for (int i = 0; i < 8; ++i) address.bytes[15 - i] = identity_.nodeGuid >> (8 * i);
  if (infiniBand()) return address;
  // EUI-64 of the MAC, which is the GUID without its middle two bytes.
  address.bytes[8] ^= 2;
  address.bytes[11] = 0xff;
  address.bytes[12] = 0xfe;
  return address;
}

const GidSlot* Half::findGid(const Gid& gid, std::optional<uint16_t> vlan) const {
  for (const GidSlot& slot : gids)
    if (slot.netdev && slot.gid == gid && (!vlan || slot.netdev->configuration().vlan == *vlan)) return &slot;
  return nullptr;
}

void Half::refresh() {
  const bool gidsChanged = refreshGids();
  Fabric& fabric = node.fabric;
  const bool carrierChanged = std::exchange(hadCarrier_, port.hasCarrier()) != port.hasCarrier();
  if (carrierChanged && fabric.timing.carrierEvent > 0s && fabric.now() >= announceAt_) {
    announceAt_ = fabric.now() + fabric.timing.carrierEvent;
    fabric.at(announceAt_, [this] { announceState(); });
  }
  if (fabric.now() >= announceAt_) announceState();
  if (!gidsChanged) return;
  for (Nic* nic : node.nics) nic->raisePortEvent(*this, IBV_EVENT_GID_CHANGE);
}

// As with mlx5, a change that is undone before it is announced raises no event at all.
void Half::announceState() {
  if (std::exchange(announcedActive_, active()) == active()) return;
  for (Nic* nic : node.nics) nic->raisePortEvent(*this, active() ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
}

std::vector<GidSlot> Half::wantedGids() const {
  if (!node.devicesPresent()) return {};
  if (infiniBand()) return {{{defaultGid(), GidType::kInfiniBand}, netdev}};
  std::vector<GidSlot> wanted;
  const auto want = [&](const Address& address, Netdev* owner) {
    wanted.push_back({{address, GidType::kRoceV1}, owner});
    wanted.push_back({{address, GidType::kRoceV2}, owner});
  };
  want(defaultGid(), netdev);
  for (Netdev& each : node.netdevs) {
    if (each.half != this) continue;
    for (const InterfaceAddress& own : each.configuration().addresses)
      if (each.owns(own.address)) want(own.address, &each);
  }
  return wanted;
}

bool Half::refreshGids() {
  const std::vector<GidSlot> wanted = wantedGids();
  const auto holds = [](const std::vector<GidSlot>& table, const GidSlot& entry) {
    return std::any_of(table.begin(), table.end(),
                       [&](const GidSlot& slot) { return slot.netdev == entry.netdev && slot.gid == entry.gid; });
  };
  bool changed = false;
  for (GidSlot& slot : gids) {
    if (!slot.netdev || holds(wanted, slot)) continue;
    slot.netdev = nullptr;
    changed = true;
  }
  for (const GidSlot& entry : wanted) {
    if (holds(gids, entry)) continue;
    size_t free = firstGid_;
    while (free < gids.size() && (gids[free].netdev || gids[free].users > 0)) free += gidStride_;
    if (free >= kGidTableSize) break;
    if (free >= gids.size()) gids.resize(free + 1);
    gids[free] = entry;
    changed = true;
  }
  return changed;
}

void Half::schedule(std::weak_ptr<QueuePair> qp) {
  waiting_.push_back(std::move(qp));
  if (std::exchange(sending_, true)) return;
  node.fabric.after(0ns, [this] { takeTurn(); });
}

void Half::takeTurn() {
  while (!waiting_.empty()) {
    const std::shared_ptr<QueuePair> qp = waiting_.front().lock();
    waiting_.pop_front();
    std::optional<QueuePair::Burst> burst = qp ? qp->takeBurst() : std::nullopt;
    if (!burst) continue;
    const Time sent = occupy(&Duplex::out, burst->packet);
    traffic.bytesSent += burst->packet.payload.size();
    traffic.packetsSent += packetCount(burst->packet.payload.size(), burst->packet.mtu);
    qp->transmit(std::move(burst->packet), sent + burst->fetchTime);
    node.fabric.at(sent, [this] { takeTurn(); });
    return;
  }
  sending_ = false;
}

// A burst needs its half, the PCIe link that the half shares with the other port, and the wire that it shares with
// its twin. Returns when the last of them is through with it.
Time Half::occupy(Channel Duplex::*direction, const Packet& packet) {
  const Time now = node.fabric.now();
  const double bytes = packet.payload.size();
  const uint32_t packets = packetCount(packet.payload.size(), packet.mtu);
  const double onLink = kBurstNanoseconds + bytes / link.bytesPerNanosecond();
  const double onWire = (bytes + packets * kFramingBytes) * 8000 / port.wireMbps;
  double speed = faults_.speed;
  if (faults_.loss > 0) {
    speed *= std::pow(1 - faults_.loss, kGoBackNExponent);
    for (uint32_t i = 0; i < packets; ++i) traffic.lossEvents += node.fabric.random.chance(faults_.loss);
    traffic.congestionEvents += node.fabric.random.chance(faults_.loss);
  }
  return std::max({(channels_.*direction).reserve(now, onLink / std::max(speed, 1e-6)),
                   (link.channels.*direction).reserve(now, onLink), (port.wire.*direction).reserve(now, onWire)});
}

bool Half::losesPacket() {
  return ++traffic.packetsOffered == faults_.losePacket ||
         (faults_.packetLoss > 0 && node.fabric.random.chance(faults_.packetLoss));
}

void Half::arrive(Packet packet) {
  if (packet.kind != Packet::Kind::kWrite) return deliver(packet);
  const Time received = occupy(&Duplex::in, packet);
  node.fabric.at(received, [this, held = std::move(packet)]() mutable { deliver(held); });
}

// As on the hardware, nothing checks who sent a packet: a late one reaches whichever QP now has its number.
void Half::deliver(Packet& packet) {
  if (!active() || node.frozen() || faults_.dropIncoming) return;
  if (!infiniBand() && !findGid(packet.gid, packet.vlan)) return;
  traffic.packetsReceived += packetCount(packet.payload.size(), packet.mtu);
  if (const auto found = qps.find(packet.qpNumber); found != qps.end()) found->second->receive(packet);
}

}  // namespace spark::fabric
