#include "tools/cluster/addressing.h"

#include <algorithm>
#include <map>

#include "spark/text.h"
#include "tools/host/remedies.h"
#include "topology/subnets.h"

namespace spark::cluster {
namespace {

constexpr uint8_t kNewPrefixLength = 24;

bool isOwnedRoceV2(const GidSummary& entry) { return entry.gid.type == GidType::kRoceV2 && entry.assigned; }

bool isJoinable(const GidSummary& entry) {
  return isConfigured(entry) && entry.gid.address.isV4() && entry.vlan == 0 && entry.prefixLength != 0;
}

}  // namespace

bool isConfigured(const GidSummary& entry) { return isOwnedRoceV2(entry) && !entry.gid.address.isV6LinkLocal(); }

AddressPlan::AddressPlan(const Survey& survey, const Cabling& cabling) : survey_(survey), cabling_(cabling) {
  for (size_t host = 0; host < survey.hosts.size(); host++) {
    for (const Interface& interface : survey.hosts[host].examination.host.interfaces)
      for (const InterfaceAddress& owned : interface.addresses)
        if (owned.address.isV4()) taken_.push_back(owned);
    std::map<uint8_t, size_t> sides;
    for (const HalfSummary& half : survey.hosts[host].summary.halves) {
      const size_t side = sides[half.port]++;
      if (!half.up || half.infiniBand) continue;
      halves_.push_back({.port = {host, half.port},
                         .side = side,
                         .summary = half,
                         .bare = std::ranges::none_of(half.gids, isConfigured),
                         .linkLocal = std::ranges::any_of(half.gids, isOwnedRoceV2)});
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

void AddressPlan::mend(size_t host, Diagnosed& finding) const {
  const SurveyedHost& surveyed = survey_.hosts[host];
  RemedySteps steps;
  bool probed = false;
  for (const Half& half : halves_) {
    // Halves with a link-local address are in the advice, and those without are in a finding of their own.
    if (half.port.host != host || half.given.empty() || half.linkLocal != finding.advice) continue;
    probed = probed || !cabling_.reachedFrom(half.port).empty();
    appendSteps(steps, addressSteps(surveyed.examination, findHalf(surveyed, half.summary.key)->interface, half.given));
  }
  if (!probed) return;
  finding.steps = steps;
  finding.remedy = "give each such half an address in the subnet of the half that it faces, one that nothing else has";
}

bool AddressPlan::joinFacedSubnet(Half& half, Match match) {
  const std::vector<PortId> faced = cabling_.reachedFrom(half.port);
  for (const Half& far : halves_) {
    if (std::ranges::count(faced, far.port) == 0 || (match != Match::kOtherSide && far.side != half.side)) continue;
    for (const GidSummary& entry : far.summary.gids) {
      if (!isJoinable(entry)) continue;
      const bool fits = match == Match::kShared ? exposedToArpFlux(survey_.summary(far.port), far.summary, entry)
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
      if (isJoinable(entry))
        offers.emplace_back(entry.gid.address).bytes[Address::kV4Offset + 2] += half.side > twin.side ? 1 : UINT8_MAX;
  }
  for (const char* network : {"192.168", "172.30", "10.250"})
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
      if (own.port.host == half.port.host && entry.gid.address.isV4())
        endings.push_back(entry.gid.address.bytes.back());
  endings.push_back(static_cast<int>(half.port.host) + 1);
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
