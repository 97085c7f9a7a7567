#include "tools/cluster/addressing.h"

#include <algorithm>
#include <map>

#include "spark/text.h"
#include "topology/subnets.h"

namespace spark::cluster {
namespace {

constexpr uint8_t kNewPrefixLength = 24;

bool isJoinable(const GidSummary& entry) {
  return isConfigured(entry) && entry.gid.address.isV4() && entry.vlan == 0 && entry.prefixLength != 0;
}

// The last number of its management address, which no other host there has.
int hostNumberOf(const Examination& host) {
  const std::string management = managementInterface(host);
  for (const Interface& interface : host.host.interfaces)
    for (const InterfaceAddress& owned : interface.addresses)
      if (const int last = owned.address.bytes.back();
          interface.name == management && owned.address.isV4() && last % 255 != 0)
        return last;
  return host.host.halves.empty() ? 1 : static_cast<int>(host.host.halves.front().nodeGuid % 251) + 1;
}

}  // namespace

bool isConfigured(const GidSummary& entry) {
  return entry.gid.type == GidType::kRoceV2 && entry.assigned && !entry.gid.address.isV6LinkLocal();
}

AddressPlan::AddressPlan(const Survey& survey, const Cabling& cabling) {
  for (size_t host = 0; host < survey.hosts.size(); host++) {
    hosts_.push_back(survey.hosts[host].summary);
    hostNumbers_.push_back(hostNumberOf(survey.hosts[host].examination));
    for (const Interface& interface : survey.hosts[host].examination.host.interfaces)
      for (const InterfaceAddress& owned : interface.addresses)
        if (owned.address.isV4()) taken_.push_back(owned);
    if (const std::optional<SystemFacts>& system = survey.hosts[host].examination.system)
      taken_.insert(taken_.end(), system->networksInUse.begin(), system->networksInUse.end());
    std::map<uint8_t, size_t> sides;
    for (const HalfSummary& half : survey.hosts[host].summary.halves) {
      const size_t side = sides[half.port]++;
      if (!half.up || half.infiniBand) continue;
      halves_.push_back({.port = {host, half.port},
                         .subject = {survey.hosts[host].name, half.name},
                         .interface = findHalf(survey.hosts[host], half.key)->interface,
                         .side = side,
                         .summary = half,
                         .bare = std::ranges::none_of(half.gids, isConfigured),
                         .faced = cabling.reachedFrom({host, half.port})});
    }
  }

  const auto waits = [](const Half& half) { return half.bare && half.given.empty(); };
  for (const Match match : {Match::kSameSide, Match::kOtherSide, Match::kShared})
    for (Half& half : halves_)
      if (waits(half)) joinFacedSubnet(half, match);
  // The first end of a bare cable opens a subnet, which the other then finds.
  for (Half& half : halves_)
    if (waits(half) && !joinFacedSubnet(half, Match::kSameSide) && !joinFacedSubnet(half, Match::kOtherSide))
      openSubnet(half);
}

AddressPlan AddressPlan::guessFor(const Examination& host) {
  const Survey alone{.hosts = {makeSurveyedHost(host.host.name, host)}};
  return {alone, Cabling(alone)};
}

std::vector<Change> AddressPlan::changesFor(const std::vector<Subject>& subjects) const {
  std::vector<Change> changes;
  for (const Half& half : halves_)
    if (!half.given.empty() && std::ranges::count(subjects, half.subject) != 0)
      changes.push_back({change::AddAddress{half.interface, half.given}, half.subject.host});
  return changes;
}

bool AddressPlan::joinFacedSubnet(Half& half, Match match) {
  for (const Half& far : halves_) {
    if (std::ranges::count(half.faced, far.port) == 0 || (match != Match::kOtherSide && far.side != half.side))
      continue;
    for (const GidSummary& entry : far.summary.gids) {
      if (!isJoinable(entry)) continue;
      const bool fits = match == Match::kShared ? exposedToArpFlux(hosts_[far.port.host], far.summary, entry)
                                                : !isInSubnet(half.port.host, entry);
      if (fits && give(half, entry.gid.address, entry.prefixLength)) return true;
    }
  }
  return false;
}

void AddressPlan::openSubnet(Half& half) {
  std::vector<Address> offers;
  // Beside the twin's subnet, as NVIDIA's guide has it.
  for (const Half& twin : halves_) {
    if (twin.port != half.port) continue;
    for (const GidSummary& entry : twin.summary.gids)
      for (const int step : {half.side > twin.side ? 1 : -1, 100})
        if (isJoinable(entry))
          offers.emplace_back(entry.gid.address).bytes[Address::kV4Offset + 2] += static_cast<uint8_t>(step);
  }
  constexpr std::array kNetworks{"192.168", "172.30", "10.250"};
  // The other end of the cable will make the same guess. A single cable may join port 0 to port 1.
  const size_t cable = hosts_[half.port.host].portsUp() > 1 ? half.port.port % 64 : 0;
  for (const char* network : kNetworks)
    if (half.faced.empty())
      offers.push_back(*Address::parse(format("%s.%zu.0", network, 100 + 2 * cable + half.side % 2)));
  for (const char* network : kNetworks)
    for (int third = 100; third < UINT8_MAX; third++)
      offers.push_back(*Address::parse(format("%s.%d.0", network, third)));

  for (const Address& offer : offers) {
    const auto overlaps = [&](const InterfaceAddress& owned) {
      return commonPrefix(offer, owned.address) >= std::min(kNewPrefixLength, owned.prefixLength);
    };
    if (std::ranges::none_of(taken_, overlaps) && give(half, offer, kNewPrefixLength)) return;
  }
}

// An address that no host has; with the last byte of another of this host's, if that is free.
bool AddressPlan::give(Half& half, Address subnet, uint8_t prefixLength) {
  std::vector<int> endings;
  for (const Half& own : halves_)
    for (const GidSummary& entry : own.summary.gids)
      if (own.port.host == half.port.host && entry.gid.address.isV4() && !entry.gid.address.isV4LinkLocal())
        endings.push_back(entry.gid.address.bytes.back());
  endings.push_back(hostNumbers_[half.port.host]);
  for (int ending = 0; ending <= UINT8_MAX; ending++) endings.push_back(ending);

  const int hostBits = (1 << std::clamp(32 - prefixLength, 0, 8)) - 1;
  for (const int ending : endings) {
    Address address = subnet;
    address.bytes.back() = static_cast<uint8_t>(ending);
    const bool reserved = hostBits > 1 && ((ending & hostBits) == 0 || (ending & hostBits) == hostBits);
    if (reserved || commonPrefix(address, subnet) < prefixLength ||
        std::ranges::count(taken_, address, &InterfaceAddress::address) != 0)
      continue;
    taken_.push_back({address, prefixLength});
    half.summary.gids.push_back({{address, GidType::kRoceV2}, prefixLength});
    half.given = format("%s/%d", address.text().c_str(), prefixLength);
    return true;
  }
  return false;
}

bool AddressPlan::isInSubnet(size_t host, const GidSummary& entry) const {
  for (const Half& own : halves_)
    for (const GidSummary& owned : own.summary.gids)
      if (own.port.host == host && isConfigured(owned) && inOneSubnet(owned, entry)) return true;
  return false;
}

}  // namespace spark::cluster
