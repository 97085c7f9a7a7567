#include "tools/cluster/judging.h"

#include <map>
#include <set>

#include "spark/text.h"
#include "tools/cluster/speed.h"
#include "tools/host/remedies.h"
#include "topology/subnets.h"

namespace spark::cluster {
namespace {

bool isConfigured(const GidSummary& entry) {
  return entry.gid.type == GidType::kRoceV2 && entry.assigned && !entry.gid.address.isV6LinkLocal();
}

// An address in the subnet of `far` that no host has; with the last byte of one of `own`, if that is free.
std::optional<Address> freeAddressNear(const GidSummary& far, const HostSummary& own, const std::set<Address>& taken) {
  std::vector<int> endings;
  for (const HalfSummary& half : own.halves)
    for (const GidSummary& entry : half.gids)
      if (entry.gid.address.isV4()) endings.push_back(entry.gid.address.bytes.back());
  for (int ending = 0; ending <= UINT8_MAX; ending++) endings.push_back(ending);

  const int hostBits = (1 << std::clamp(32 - far.prefixLength, 0, 8)) - 1;
  for (const int ending : endings) {
    Address address = far.gid.address;
    address.bytes.back() = static_cast<uint8_t>(ending);
    const bool reserved = hostBits > 1 && ((ending & hostBits) == 0 || (ending & hostBits) == hostBits);
    if (!reserved && commonPrefix(address, far.gid.address) >= far.prefixLength && !taken.contains(address))
      return address;
  }
  return std::nullopt;
}

// A host on its own can only guess a subnet for a bare half. The probes show which half it faces.
class AddressMender {
 public:
  AddressMender(const Survey& survey, const Cabling& cabling) : survey_(survey), cabling_(cabling) {
    for (const SurveyedHost& host : survey.hosts)
      for (const Interface& interface : host.examination.host.interfaces)
        for (const InterfaceAddress& owned : interface.addresses) taken_.insert(owned.address);
  }

  void mend(size_t host, Diagnosed& finding) {
    const SurveyedHost& surveyed = survey_.hosts[host];
    RemedySteps steps;
    for (const HalfSummary& half : surveyed.summary.halves) {
      if (!half.up || std::any_of(half.gids.begin(), half.gids.end(), isConfigured)) continue;
      const GidSummary* far = unmatchedAddress({host, half.port});
      const std::optional<Address> address = far ? freeAddressNear(*far, surveyed.summary, taken_) : std::nullopt;
      if (!address) return;
      taken_.insert(*address);
      given_.emplace_back(host, GidSummary{{*address}, far->prefixLength});
      appendSteps(steps, addressSteps(surveyed.examination, findHalf(surveyed, half.key)->interface,
                                      format("%s/%d", address->text().c_str(), far->prefixLength)));
    }
    finding.steps = steps;
    finding.remedy =
        "give each such half an address in the subnet of the half that it faces, one that nothing else has";
  }

 private:
  // An IPv4 address at the far end, in a subnet in which this host has none.
  const GidSummary* unmatchedAddress(PortId port) const {
    for (const PortId far : cabling_.reachedFrom(port))
      for (const HalfSummary& half : survey_.summary(far).halves)
        for (const GidSummary& entry : half.gids)
          if (half.port == far.port && isConfigured(entry) && entry.gid.address.isV4() && entry.vlan == 0 &&
              entry.prefixLength != 0 && !hasAddressNear(port.host, entry))
            return &entry;
    return nullptr;
  }

  bool hasAddressNear(size_t host, const GidSummary& far) const {
    for (const HalfSummary& half : survey_.hosts[host].summary.halves)
      for (const GidSummary& entry : half.gids)
        if (isConfigured(entry) && inOneSubnet(entry, far)) return true;
    return std::any_of(given_.begin(), given_.end(),
                       [&](const auto& given) { return given.first == host && inOneSubnet(given.second, far); });
  }

  const Survey& survey_;
  const Cabling& cabling_;
  std::set<Address> taken_;
  std::vector<std::pair<size_t, GidSummary>> given_;
};

// A host's guess gives way to what the probes showed of the same thing.
bool isSuperseded(const Diagnosed& own, const std::string& host, const Diagnosis& probed) {
  static const std::map<std::string, std::string> kBetter{{"arp-flux", "arp-flux"},
                                                          {"mtu-small", "mtu-mismatch"},
                                                          {"packet-loss", "lossy-path"},
                                                          {"congestion", "congested-path"}};
  const auto better = kBetter.find(own.cause);
  if (better == kBetter.end()) return false;
  return std::any_of(probed.findings.begin(), probed.findings.end(), [&](const Diagnosed& finding) {
    return finding.cause == better->second && std::count(finding.hosts.begin(), finding.hosts.end(), host) != 0;
  });
}

// What is the same on sixteen hosts is said once.
void gatherAlike(std::vector<Diagnosed>& findings) {
  std::vector<Diagnosed> gathered;
  for (Diagnosed& finding : findings) {
    const auto alike = std::find_if(gathered.begin(), gathered.end(), [&](const Diagnosed& seen) {
      return std::tie(seen.cause, seen.evidence, seen.cost, seen.remedy, seen.advice) ==
             std::tie(finding.cause, finding.evidence, finding.cost, finding.remedy, finding.advice);
    });
    if (alike == gathered.end()) {
      gathered.push_back(std::move(finding));
      continue;
    }
    for (const std::string& host : finding.hosts) addHost(*alike, host);
    appendSteps(alike->steps, finding.steps);
  }
  findings = std::move(gathered);
}

}  // namespace

bool shareASubnet(const HalfSummary& one, const HalfSummary& other) {
  for (const GidSummary& ours : one.gids)
    for (const GidSummary& theirs : other.gids)
      if (isConfigured(ours) && isConfigured(theirs) && ours.gid != theirs.gid && inOneSubnet(ours, theirs))
        return true;
  return false;
}

bool shareASubnet(const Survey& survey, PortId one, PortId other) {
  for (const HalfSummary& ours : survey.summary(one).halves)
    for (const HalfSummary& theirs : survey.summary(other).halves)
      if (ours.port == one.port && theirs.port == other.port && shareASubnet(ours, theirs)) return true;
  return false;
}

void report(Diagnosis& diagnosis, const std::string& check, std::vector<Diagnosed> findings) {
  if (findings.empty()) diagnosis.fine.push_back(check);
  for (Diagnosed& finding : findings) {
    finding.check = check;
    diagnosis.findings.push_back(std::move(finding));
  }
}

Diagnosis judgeSurvey(const Survey& survey) {
  const Cabling cabling(survey);
  Diagnosis probed;
  if (survey.hosts.size() > 1) {
    std::vector<Examination> examinations;
    for (const SurveyedHost& host : survey.hosts) examinations.push_back(host.examination);
    for (const Diagnosis& part : {judgeAgreement(examinations), judgeCabling(survey, cabling),
                                  judgeLinks(survey, cabling), judgeSpeeds(survey)})
      probed.merge(part);
  }

  Diagnosis diagnosis;
  AddressMender mender(survey, cabling);
  for (size_t host = 0; host < survey.hosts.size(); host++) {
    Diagnosis own = diagnoseHost(survey.hosts[host].examination);
    std::erase_if(own.findings,
                  [&](const Diagnosed& finding) { return isSuperseded(finding, survey.hosts[host].name, probed); });
    for (Diagnosed& finding : own.findings)
      if (finding.cause == "half-without-address") mender.mend(host, finding);
    diagnosis.merge(own);
  }
  gatherAlike(diagnosis.findings);
  // A host's counters since boot have been outdone by those of the measurements.
  if (!survey.measurements.empty())
    std::erase_if(diagnosis.unchecked, [](const Unchecked& entry) { return entry.check == "counters"; });
  diagnosis.merge(probed);
  return diagnosis;
}

}  // namespace spark::cluster
