// Findings about the paths that were kept for a peer.
#include <algorithm>
#include <tuple>

#include "spark/text.h"
#include "topology/findings.h"
#include "topology/halves.h"
#include "topology/subnets.h"
#include "topology/wording.h"

namespace spark::inline topology {
namespace {

// One end of a path that connections use.
struct HostEnd {
  const HostSummary& host;
  const HalfSummary& half;
  Gid gid;

  std::string name() const { return halfOnHost(host, half.key); }
  Subject subject() const { return {host.name, half.name}; }

  bool sharesItsSubnet() const {
    return std::any_of(half.gids.begin(), half.gids.end(), [&](const GidSummary& entry) {
      return entry.gid == gid && exposedToArpFlux(host, half, entry);
    });
  }
};

struct UsedPath {
  HostEnd local;
  HostEnd remote;
  const Candidate& candidate;
};

std::string whyPinWasOverruled(const HostEnd& end, const GidSummary& pinned) {
  const std::string fault = faultOfPin(end.host, end.half);
  if (!fault.empty()) return fault;
  return "holds " + pinned.gid.address.text() + ", but " + end.gid.address.text() + " gave a better path";
}

class PathChecks {
 public:
  PathChecks(const HostSummary& local, const HostSummary& remote, const std::vector<Candidate>& kept,
             const std::vector<FailedProbe>& failed)
      : local_(local), remote_(remote), failed_(failed), pair_(pairName(local, remote)) {
    // Whichever port a connection prefers, it gets the same number of rails.
    for (const HalfSummary& preferred : local.halves) {
      if (!preferred.up) continue;
      const std::vector<size_t> chosen = choosePaths(local, remote, kept, preferred.key);
      rails_ = chosen.size();
      for (const size_t index : chosen) {
        const Candidate& path = kept[index];
        used_.push_back({{local, *local.find(path.local.half), path.local.gid},
                         {remote, *remote.find(path.remote.half), path.remote.gid},
                         path});
      }
    }
  }

  std::vector<Finding> run() const {
    std::vector<Finding> findings;
    for (const auto check : {&PathChecks::idleHalf, &PathChecks::steppedDownMtu, &PathChecks::unequalMtu,
                             &PathChecks::overruledHcaList, &PathChecks::fragilePath})
      addFirst(findings, [&](const UsedPath& path) { return (this->*check)(path); });
    // This host's own entry comes first: its line is then the same for every peer, and is said once.
    if (!addFirst(findings, [](const UsedPath& path) { return overruledPin(path.local); }))
      addFirst(findings, [](const UsedPath& path) { return overruledPin(path.remote); });
    return findings;
  }

 private:
  template <typename Check>
  bool addFirst(std::vector<Finding>& findings, Check check) const {
    for (const UsedPath& path : used_) {
      if (std::optional<Finding> finding = check(path)) {
        findings.push_back(std::move(*finding));
        return true;
      }
    }
    return false;
  }

  std::optional<Finding> idleHalf(const UsedPath& path) const {
    if (rails_ != 1) return {};
    // A second rail would run between the twins, or from one twin to a wide HCA.
    const auto secondEnd = [](const HostEnd& end, const HostEnd& other) {
      const HalfSummary* twin = twinOf(end.host, end.half);
      return twin || !outruns(end.half, other.half) ? twin : &end.half;
    };
    const HalfSummary* ours = secondEnd(path.local, path.remote);
    const HalfSummary* theirs = secondEnd(path.remote, path.local);
    if (!ours || !theirs) return {};
    // hostFindings tells of a twin here that is down, and each host of a twin that its list leaves out.
    if (!ours->up || (!path.candidate.unlisted && (!ours->listed || !theirs->listed))) return {};

    Finding finding = explainIdle(*ours, *theirs);
    finding.evidence = pair_ + " are joined by one half only: " + finding.evidence;
    finding.subjects = {{local_.name, ours->name}, {remote_.name, theirs->name}};
    finding.cost = "they lose up to half of their bandwidth";
    return finding;
  }

  Finding explainIdle(const HalfSummary& ours, const HalfSummary& theirs) const {
    const std::string ourName = halfOnHost(local_, ours.key);
    const std::string theirName = halfOnHost(remote_, theirs.key);
    if (!theirs.up)
      return {.cause = Cause::kHalfDown,
              .evidence = theirName + " is down",
              .remedy = "bring its interface up with ip link set"};

    std::vector<std::string> bare;
    if (!hasAddress(ours)) bare.push_back(ourName);
    if (!hasAddress(theirs)) bare.push_back(theirName);
    if (!bare.empty())
      return {.cause = Cause::kHalfWithoutAddress,
              .evidence = "there is no IP address for " + join(bare, " or "),
              .remedy = "give both ends an address in a subnet of their own, or enable IPv6 link-local addresses"};

    const auto probe = std::find_if(failed_.begin(), failed_.end(), [&](const FailedProbe& failure) {
      return failure.candidate.local.half == ours.key && failure.candidate.remote.half == theirs.key;
    });
    Finding finding{.cause = Cause::kHalfUnreachable,
                    .evidence = ourName + " did not reach " + theirName,
                    .remedy =
                        "give those two a subnet of their own, and check that they share a VLAN; if they do, "
                        "try another cable"};
    if (probe == failed_.end()) return finding;
    finding.evidence += " (the probe " + failureText(*probe) + ")";
    if (probe->isShortage()) {
      const Warning lacking = explainShortage(probe->atRemote ? remote_ : local_, *probe);
      finding.evidence += ": " + lacking.problem;
      finding.remedy = lacking.fix;
    } else if (probe->candidate.fragile) {
      finding.remedy = kArpFluxRemedy;
    }
    return finding;
  }

  std::optional<Finding> steppedDownMtu(const UsedPath& path) const {
    const uint16_t claimed = std::min(path.local.half.mtu, path.remote.half.mtu);
    if (path.candidate.mtu >= claimed) return {};
    return Finding{
        .cause = Cause::kJumboFramesDropped,
        .subjects = {path.local.subject(), path.remote.subject()},
        .evidence = format("the network between %s and %s drops packets of %d bytes although both ends allow them, so "
                           "the plugin lowered the RDMA MTU to %d",
                           path.local.name().c_str(), path.remote.name().c_str(), claimed, path.candidate.mtu),
        .cost = mtuCost(path.candidate.mtu, claimed) + ", and NCCL's own transport fails with error 12",
        .remedy =
            "allow jumbo frames (MTU 9000) on every switch port between them, or else set MTU 1500 on every host"};
  }

  std::optional<Finding> unequalMtu(const UsedPath& path) const {
    if (path.local.half.mtu == path.remote.half.mtu) return {};
    const bool oursIsSmaller = path.local.half.mtu < path.remote.half.mtu;
    const HostEnd& small = oursIsSmaller ? path.local : path.remote;
    const HostEnd& large = oursIsSmaller ? path.remote : path.local;
    // The remedy is for every half of that host that is the smaller end of a path.
    std::vector<Subject> subjects;
    for (const UsedPath& other : used_) {
      const auto& [near, far] =
          oursIsSmaller ? std::tie(other.local, other.remote) : std::tie(other.remote, other.local);
      if (near.half.mtu < far.half.mtu && std::ranges::count(subjects, near.subject()) == 0)
        subjects.push_back(near.subject());
    }
    return Finding{.cause = Cause::kMtuMismatch,
                   .subjects = subjects,
                   .evidence = format("the RDMA MTU is %d for %s but %d for %s, so the smaller is used", small.half.mtu,
                                      small.name().c_str(), large.half.mtu, large.name().c_str()),
                   .cost = mtuCost(small.half.mtu, large.half.mtu),
                   .remedy = "raise the smaller MTU to match (mtu: 9000 in netplan, for both halves)",
                   .remedyOnSwitch = "allow jumbo frames on it first"};
  }

  std::optional<Finding> overruledHcaList(const UsedPath& path) const {
    if (!path.candidate.unlisted) return {};
    const HostEnd& unlisted = path.local.half.listed ? path.remote : path.local;
    return Finding{.cause = Cause::kHcaListWrong,
                   .subjects = {unlisted.subject()},
                   .evidence = "NCCL_IB_HCA allows no device that connects " + pair_ +
                               ", so the plugin ignores it and uses " + unlisted.name(),
                   .remedy = "unset NCCL_IB_HCA"};
  }

  std::optional<Finding> fragilePath(const UsedPath& path) const {
    // On a VLAN such a path is kept by choice, and is not marked. A half's path to itself needs no ARP.
    const bool exposed =
        path.local.gid != path.remote.gid && (path.local.sharesItsSubnet() || path.remote.sharesItsSubnet());
    if (!path.candidate.fragile && !exposed) return {};
    return Finding{.cause = Cause::kArpFlux,
                   .evidence = pair_ + " are joined over an IPv4 subnet that two halves of one host share",
                   .cost = "the wrong half may answer ARP, and connections then have to be rebuilt",
                   .remedy = kArpFluxRemedy};
  }

  static std::optional<Finding> overruledPin(const HostEnd& end) {
    const GidSummary* pinned = pinnedGid(end.half);
    if (!pinned || pinned->gid == end.gid) return {};
    return Finding{.cause = Cause::kGidIndexWrong,
                   .subjects = {end.subject()},
                   .evidence = "NCCL_IB_GID_INDEX is ignored, because that entry of " + end.name() + " " +
                               whyPinWasOverruled(end, *pinned),
                   .remedy = "unset NCCL_IB_GID_INDEX"};
  }

  const HostSummary& local_;
  const HostSummary& remote_;
  const std::vector<FailedProbe>& failed_;
  const std::string pair_;
  std::vector<UsedPath> used_;
  size_t rails_ = 0;
};

}  // namespace

std::string faultOfPin(const HostSummary& host, const HalfSummary& half) {
  const GidSummary* pinned = pinnedGid(half);
  if (!pinned) return "";
  if (isEmptyEntry(*pinned)) return "is empty";
  const std::string holds = "holds " + pinned->gid.address.text();
  if (pinned->gid.type == GidType::kRoceV1) return holds + " for RoCE v1, which is a last resort";
  if (!pinned->assigned) return holds + ", which its interface does not own";
  const bool shared = pinned->vlan == 0 && exposedToArpFlux(host, half, *pinned);
  return shared ? holds + ", whose subnet two halves share (ARP flux)" : "";
}

std::vector<Finding> pathFindings(const HostSummary& local, const HostSummary& remote,
                                  const std::vector<Candidate>& kept, const std::vector<FailedProbe>& failed) {
  std::vector<Finding> findings = PathChecks(local, remote, kept, failed).run();
  // A job on one host prints nothing.
  if (local.hostId == remote.hostId)
    for (Finding& finding : findings) finding.severity = Severity::kAdvice;
  return findings;
}

}  // namespace spark::inline topology
