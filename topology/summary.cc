#include "topology/summary.h"

#include <bitset>

#include "topology/contacts.h"
#include "topology/hca_list.h"
#include "topology/obstacles.h"
#include "topology/pcie.h"
#include "topology/ports.h"
#include "topology/wording.h"

namespace spark::inline topology {
namespace {

// FNV-1a
uint64_t hashText(const std::string& text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char letter : text) hash = (hash ^ static_cast<uint8_t>(letter)) * 0x100000001b3;
  return hash;
}

// Drops the items of the highest rank, latest first, and leaves the others in order.
template <typename Item, typename Rank>
void keepBest(std::vector<Item>& items, size_t limit, Rank rankOf) {
  while (items.size() > limit) {
    const auto worst = std::max_element(items.rbegin(), items.rend(),
                                        [&](const Item& a, const Item& b) { return rankOf(a) < rankOf(b); });
    items.erase(std::next(worst).base());
  }
}

GidSummary summarizeGid(const GidEntry& entry, const HostSnapshot& host) {
  GidSummary summary{.gid = entry.gid};
  if (entry.gid.type == GidType::kInfiniBand || entry.interfaceIndex == 0) return summary;
  for (const Interface& interface : host.interfaces) {
    if (interface.index != entry.interfaceIndex) continue;
    summary.vlan = interface.vlan;
    summary.assigned = false;
    for (const InterfaceAddress& owned : interface.addresses) {
      if (owned.address != entry.gid.address) continue;
      summary.prefixLength = owned.prefixLength;
      summary.assigned = !owned.tentative;
    }
  }
  return summary;
}

int gidRank(const GidSummary& entry) {
  if (entry.pinned) return 0;
  if (entry.gid.address.isV6LinkLocal()) return entry.vlan == 0 ? 1 : 4;  // these work whatever the subnets are
  return entry.gid.address.isV4() ? 2 : 3;
}

std::vector<GidSummary> summarizeGids(const HalfInfo& half, const HostSnapshot& host, std::optional<int> pinnedIndex) {
  std::vector<GidSummary> gids;
  bool pinIsEmpty = pinnedIndex && !half.infiniBand;
  for (const GidEntry& entry : half.gids) {
    const bool pinned = pinnedIndex == static_cast<int>(entry.index);
    if (pinned) pinIsEmpty = false;
    if (entry.gid.type == GidType::kRoceV1 && !entry.gid.address.isV6LinkLocal() && !pinned) continue;
    // A VLAN repeats its parent's link-local GID. Looking it up by value finds the first.
    auto known = std::find_if(gids.begin(), gids.end(), [&](const GidSummary& seen) { return seen.gid == entry.gid; });
    if (known == gids.end()) known = gids.insert(known, summarizeGid(entry, host));
    known->pinned = known->pinned || pinned;
  }
  if (pinIsEmpty) gids.push_back({.assigned = false, .pinned = true});
  keepBest(gids, kMaxGidsPerHalf, gidRank);
  return gids;
}

uint8_t numberOf(const std::string& name, std::vector<std::string>& names) {
  const auto number = static_cast<size_t>(std::find(names.begin(), names.end(), name) - names.begin());
  if (number == names.size()) names.push_back(name);
  return static_cast<uint8_t>(number);
}

std::vector<HalfSummary> summarizeHalves(const HostSnapshot& host, const Settings& settings) {
  const HcaList list(host, settings);
  std::vector<HalfSummary> halves;
  std::vector<std::string> links;
  uint8_t portNumber = 0;
  for (const Port& port : findPorts(host, settings)) {
    for (const size_t index : port.halves) {
      const HalfInfo& half = host.halves[index];
      halves.push_back({.key = half.key(),
                        .name = halfName(half),
                        .port = portNumber,
                        .link = numberOf(linkName(half), links),
                        .linkMbps = linkMbps(half),
                        .wireMbps = half.wireMbps,
                        .up = isUp(half),
                        .listed = list.lists(half),
                        .infiniBand = half.infiniBand,
                        .mtu = static_cast<uint16_t>(half.mtu),
                        .lid = half.lid,
                        .gids = summarizeGids(half, host, settings.gidIndex)});
    }
    ++portNumber;
  }
  keepBest(halves, kMaxHalves, [](const HalfSummary& half) { return std::pair(!half.up, !half.listed); });
  return halves;
}

}  // namespace

const HalfSummary* HostSummary::find(HalfKey key) const {
  for (const HalfSummary& half : halves)
    if (half.key == key) return &half;
  return nullptr;
}

std::vector<Address> addressesOf(const std::vector<Contact>& contacts) {
  std::vector<Address> addresses(contacts.size());
  std::ranges::transform(contacts, addresses.begin(), &Contact::address);
  return addresses;
}

int HostSummary::portsUp() const {
  std::bitset<UINT8_MAX + 1> ports;
  for (const HalfSummary& half : halves)
    if (half.up) ports.set(half.port);
  return static_cast<int>(ports.count());
}

HostSummary summarize(const HostSnapshot& host, const Settings& settings) {
  HostSummary summary{.name = settings.hostId.empty() ? host.name : settings.hostId,
                      .hostId = hashText(settings.hostId.empty() ? host.name + host.bootId : settings.hostId),
                      .contacts = findContacts(host, settings),
                      .ibDisable = settings.ibDisable,
                      .tcpFallback = settings.tcpFallback};
  if (settings.ibDisable) return summary;
  summary.halves = summarizeHalves(host, settings);
  summary.obstacle = findObstacle(host);
  summary.memlockAdvice = memlockAdvice(host);
  return summary;
}

}  // namespace spark::inline topology
