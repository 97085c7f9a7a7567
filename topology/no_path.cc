// A pair with no RDMA path: whether it may use TCP, and what to tell the user either way.
#include "spark/text.h"
#include "topology/findings.h"
#include "topology/halves.h"
#include "topology/subnets.h"
#include "topology/wording.h"

namespace spark::inline topology {
namespace {

constexpr size_t kMaxFailureGroups = 4;

bool isError(const FailedProbe& probe) {
  return probe.cause == FailedProbe::Cause::kOther || probe.cause == FailedProbe::Cause::kQpError;
}

template <typename Test>
bool anyHalfUp(const HostSummary& host, Test test) {
  return std::any_of(host.halves.begin(), host.halves.end(),
                     [&](const HalfSummary& half) { return half.up && test(half); });
}

// Each part has its own bound, so that a long description cannot push the fix out.
Warning fromPeersText(Cause cause, const std::string& text) {
  const Warning whole = Warning::fromText(cause, text);
  return {cause, bounded(whole.problem, kMaxAdviceLength), bounded(whole.fix, kMaxAdviceLength)};
}

std::optional<Warning> obstacleOf(const HostSummary& host) {
  if (host.ibDisable) return Warning(Cause::kRdmaDisabled, "NCCL_IB_DISABLE is set", "unset NCCL_IB_DISABLE");
  if (host.obstacle.empty()) return std::nullopt;
  return fromPeersText(Cause::kNoPath, host.obstacle);
}

std::optional<Warning> obstacles(const HostSummary& local, const HostSummary& remote) {
  const std::optional<Warning> ours = obstacleOf(local);
  const std::optional<Warning> theirs = obstacleOf(remote);
  if (!ours) return theirs ? std::optional(theirs->onHost(hostName(remote))) : std::nullopt;
  if (!theirs) return ours->onHost(hostName(local));
  if (ours == theirs) return ours->onHost("both hosts");
  const auto onEach = [&](const std::string& here, const std::string& there) {
    return "on " + hostName(local) + ", " + here + "; on " + hostName(remote) + ", " + there;
  };
  return Warning(Cause::kNoPath, onEach(ours->problem, theirs->problem), onEach(ours->fix, theirs->fix));
}

std::optional<Warning> shortage(const HostSummary& local, const HostSummary& remote,
                                const std::vector<FailedProbe>& failed) {
  const auto probe = std::ranges::find_if(failed, &FailedProbe::isShortage);
  if (probe == failed.end()) return std::nullopt;
  return explainShortage(probe->atRemote ? remote : local, *probe);
}

std::optional<Warning> knownCause(const HostSummary& local, const HostSummary& remote,
                                  const std::vector<FailedProbe>& failed) {
  const std::optional<Warning> known = obstacles(local, remote);
  return known ? known : shortage(local, remote, failed);
}

// Failures that read alike are counted, with the first as their example.
std::string whatWasTried(const HostSummary& local, const HostSummary& remote, const std::vector<FailedProbe>& failed) {
  struct Group {
    std::string outcome;
    const Candidate* example = nullptr;
    size_t count = 0;
  };
  std::vector<Group> groups;
  for (const FailedProbe& probe : failed) {
    std::string outcome = failureText(probe);
    if (isError(probe) || probe.isShortage()) outcome += " on " + hostName(probe.atRemote ? remote : local);
    auto group = std::find_if(groups.begin(), groups.end(), [&](const Group& seen) { return seen.outcome == outcome; });
    if (group == groups.end()) group = groups.insert(group, {outcome, &probe.candidate});
    ++group->count;
  }

  std::vector<std::string> parts;
  size_t untold = failed.size();
  groups.resize(std::min(groups.size(), kMaxFailureGroups));
  for (const Group& group : groups) {
    const std::string others = group.count > 1 ? format(" and %zu more", group.count - 1) : "";
    parts.push_back(describe(local, remote, *group.example) + others + " " + group.outcome);
    untold -= group.count;
  }
  if (untold > 0) parts.push_back(format("%zu more failed in other ways", untold));
  return "Tried: " + join(parts, "; ");
}

bool shareLinkLayer(const HostSummary& local, const HostSummary& remote) {
  return anyHalfUp(local, [&](const HalfSummary& ours) {
    return anyHalfUp(remote, [&](const HalfSummary& theirs) { return ours.infiniBand == theirs.infiniBand; });
  });
}

const GidSummary* entryOf(const HostSummary& host, const PathEnd& end) {
  if (const HalfSummary* half = host.find(end.half))
    for (const GidSummary& entry : half->gids)
      if (entry.gid == end.gid) return &entry;
  return nullptr;
}

// What the failed probes have in common. Only those between owned, on-link addresses say much about the cable.
struct Clues {
  bool onlyErrors = true;
  bool onLink = false;
  bool resolvedButSilent = false;
  bool silentOnlyIfFragile = true;
  bool sameVlan = false;
};

Clues gatherClues(const HostSummary& local, const HostSummary& remote, const std::vector<FailedProbe>& failed) {
  Clues clues{.onlyErrors = !failed.empty()};
  for (const FailedProbe& probe : failed) {
    if (!isError(probe)) clues.onlyErrors = false;
    const GidSummary* ours = entryOf(local, probe.candidate.local);
    const GidSummary* theirs = entryOf(remote, probe.candidate.remote);
    if (!ours || !theirs || ours->gid.type != GidType::kRoceV2 || !ours->assigned || !theirs->assigned) continue;
    if (!inOneSubnet(*ours, *theirs)) continue;
    clues.onLink = true;
    if (ours->vlan == theirs->vlan) clues.sameVlan = true;
    if (probe.cause != FailedProbe::Cause::kNoAnswer) continue;
    clues.resolvedButSilent = true;
    if (!probe.candidate.fragile) clues.silentOnlyIfFragile = false;
  }
  return clues;
}

Warning likeliestCause(const HostSummary& local, const HostSummary& remote, const std::vector<FailedProbe>& failed) {
  const auto guess = [](const std::string& problem, const char* fix) { return Warning(Cause::kNoPath, problem, fix); };
  if (!shareLinkLayer(local, remote))
    return guess("one host's ports are InfiniBand and the other's are Ethernet", "set both to the same link layer");
  const Clues clues = gatherClues(local, remote, failed);
  if (clues.onlyErrors) return guess("the RDMA driver refuses the calls", "see dmesg for the driver's reason");
  if (!anyHalfUp(local, [](const HalfSummary& half) { return !half.infiniBand; }) ||
      !anyHalfUp(remote, [](const HalfSummary& half) { return !half.infiniBand; }))
    return guess("the hosts are on different InfiniBand fabrics or partitions", "check the cables and NCCL_IB_PKEY");
  for (const HostSummary* host : {&local, &remote})
    if (!anyHalfUp(*host, hasAddress))
      return guess("no half on " + hostName(*host) + " has an IP address",
                   "give each half an address, or enable IPv6 link-local addresses");
  if (clues.resolvedButSilent && clues.silentOnlyIfFragile)
    return guess("two halves share a subnet and the wrong one answers ARP", kArpFluxRemedy);
  if (clues.resolvedButSilent)
    return guess("the hosts see each other but RoCE is dropped",
                 "let UDP port 4791 through any switch or firewall, and check NCCL_IB_TC and NCCL_IB_SL");
  if (!clues.onLink)
    return guess("the hosts have no subnet in common",
                 "give the two ends of the cable addresses in one subnet, or enable IPv6 link-local addresses");
  if (!clues.sameVlan) return guess("the hosts are in different VLANs", "put them in the same VLAN");
  return guess("no cable or switch joins the ports that are up",
               "check where each cable leads, and the switch's VLANs");
}

// The list of what was tried comes last, since the end of a long warning is what gets cut.
Warning explainMissingPath(const std::string& headline, const std::optional<Warning>& known, const HostSummary& local,
                           const HostSummary& remote, const std::vector<FailedProbe>& failed) {
  Warning warning =
      known ? known->after(headline + ": ") : likeliestCause(local, remote, failed).after(headline + ". Most likely ");
  if (!failed.empty()) warning.problem += ". " + whatWasTried(local, remote, failed);
  if (warning.fix.empty()) warning.fix = "run spark-net doctor on both hosts";
  return warning;
}

Warning whyNoPath(const std::optional<Warning>& known, const HostSummary& local, const HostSummary& remote,
                  const std::vector<FailedProbe>& failed) {
  return explainMissingPath("there is no RDMA path between " + pairName(local, remote), known, local, remote, failed);
}

// In a ring each cable has subnets of its own, so two hosts that share one are meant to reach each other.
bool shouldReach(const HostSummary& local, const HostSummary& remote, const Candidate& candidate) {
  const GidSummary* ours = entryOf(local, candidate.local);
  const GidSummary* theirs = entryOf(remote, candidate.remote);
  if (!ours || !theirs || !ours->assigned || !theirs->assigned || !inOneSubnet(*ours, *theirs)) return false;
  const Address& address = ours->gid.address;
  if (address.isV6LinkLocal() || address.isV4LinkLocal()) return false;
  const auto isOnOnePort = [&](const HostSummary& host, HalfKey key) {
    return !anyHalfUp(host, [&](const HalfSummary& half) {
      return half.port != host.find(key)->port && std::ranges::any_of(half.gids, [&](const GidSummary& entry) {
               return entry.assigned && inOneSubnet(entry, *ours);
             });
    });
  };
  return isOnOnePort(local, candidate.local.half) && isOnOnePort(remote, candidate.remote.half);
}

std::string howToAllowTcp(const HostSummary& local, const HostSummary& remote) {
  std::string text = "To run over TCP instead, far more slowly, set NCCL_SPARK_TCP_FALLBACK=always";
  if (local.tcpFallback == TcpFallback::kNever || remote.tcpFallback == TcpFallback::kNever)
    text += " (it is set to never on " + hostName(local.tcpFallback == TcpFallback::kNever ? local : remote) + ")";
  return text;
}

}  // namespace

bool mayBeRing(const HostSummary& local, const HostSummary& remote) {
  return std::min(local.portsUp(), remote.portsUp()) >= 1 && std::max(local.portsUp(), remote.portsUp()) >= 2;
}

bool tcpAllowed(const HostSummary& local, const HostSummary& remote, bool recovering) {
  if (local.tcpFallback == TcpFallback::kNever || remote.tcpFallback == TcpFallback::kNever) return false;
  if (local.tcpFallback == TcpFallback::kAlways || remote.tcpFallback == TcpFallback::kAlways) return true;
  return recovering || local.hostId == remote.hostId || local.ibDisable || remote.ibDisable || mayBeRing(local, remote);
}

Warning explainShortage(const HostSummary& host, const FailedProbe& probe) {
  if (probe.cause == FailedProbe::Cause::kShortage)
    return fromPeersText(Cause::kOutOfResources, probe.detail).onHost(hostName(host));
  const Warning why =
      host.memlockAdvice.empty()
          ? Warning(Cause::kOutOfResources, "no memlock limit applies",
                    "free some memory, and if CmaFree exceeds CmaTotal in /proc/meminfo, boot with kho=off")
          : fromPeersText(Cause::kMemlockLow, host.memlockAdvice);
  return why.after("memory cannot be pinned: ").onHost(hostName(host));
}

Finding noPathFinding(const HostSummary& local, const HostSummary& remote, const std::vector<FailedProbe>& failed) {
  const Warning why = whyNoPath(knownCause(local, remote, failed), local, remote, failed);
  return {.cause = Cause::kNoPath,
          .evidence = why.problem,
          .cost = "a job in which they exchange data fails, or runs over TCP",
          .remedy = why.fix};
}

Warning explainNoPath(const HostSummary& local, const HostSummary& remote, const std::vector<FailedProbe>& failed) {
  const std::optional<Warning> known = knownCause(local, remote, failed);
  const Warning why = whyNoPath(known, local, remote, failed);
  std::vector<std::string> fixes{why.fix, howToAllowTcp(local, remote)};
  if (!known && shareLinkLayer(local, remote) && !gatherClues(local, remote, failed).resolvedButSilent)
    fixes.emplace_back("Hosts between the two can relay only if this job has connected to ranks on them");
  return {why.cause, why.problem, join(fixes, ". ")};
}

std::optional<Finding> explainRelay(const HostSummary& local, const HostSummary& remote,
                                    const std::vector<FailedProbe>& failed) {
  std::vector<FailedProbe> telling = failed;
  std::erase_if(telling, [&](const FailedProbe& probe) { return !shouldReach(local, remote, probe.candidate); });
  if (telling.empty()) return std::nullopt;
  const Warning why = explainMissingPath(
      pairName(local, remote) +
          " share a subnet but have no direct RDMA path, so other hosts relay their traffic, which is slower",
      shortage(local, remote, telling), local, remote, telling);
  return Finding{.cause = Cause::kNoDirectPath, .evidence = why.problem, .remedy = why.fix};
}

Finding explainTcp(const HostSummary& local, const HostSummary& remote, const Contact& used,
                   const TcpCircumstances& circumstances) {
  const bool oneHost = local.hostId == remote.hostId;
  Finding finding{.cause = Cause::kTcpInUse,
                  .evidence = format("%s use TCP over %s (%s%s)", pairName(local, remote).c_str(),
                                     bounded(used.interface, 32).c_str(), used.wireless ? "Wi-Fi, " : "",
                                     used.address.text().c_str()),
                  .cost = oneHost ? "" : "traffic between them is far slower than by RDMA",
                  .severity = problemIf(!oneHost)};
  if (local.ibDisable || remote.ibDisable) {
    finding.evidence += " because NCCL_IB_DISABLE is set on " + hostName(local.ibDisable ? local : remote);
    finding.remedy = "unset NCCL_IB_DISABLE";
  } else if (const std::optional<Warning> obstacle = obstacles(local, remote)) {
    finding.evidence += " because RDMA is not available: " + obstacle->problem;
    finding.remedy = obstacle->fix;
  } else if (circumstances.shortage) {
    finding.evidence += " because no RDMA path could be tried: " + circumstances.shortage->problem;
    finding.remedy = circumstances.shortage->fix;
  } else if (!oneHost && mayBeRing(local, remote)) {
    finding.evidence +=
        " because no RDMA path joins them. They may be hosts of a ring or line that are not neighbours, and ";
    finding.evidence +=
        circumstances.relayIsOn ? "no rank of this job relays on the hosts between them" : "NCCL_SPARK_RELAY is off";
    finding.remedy = circumstances.relayIsOn
                         ? "run a rank on each host between them, and leave NCCL_SPARK_RELAY on everywhere"
                         : "unset NCCL_SPARK_RELAY";
    finding.remedy += "; or order the hosts so that ranks which exchange data share a cable";
    if (circumstances.mayUseTreeOrPat)
      finding.remedy += ", and for all-reduce, all-gather and reduce-scatter set NCCL_ALGO=Ring";
  } else {
    finding.evidence += " because no RDMA path joins them";
    finding.remedy =
        "check the cable and the addresses. With NCCL_SPARK_TCP_FALLBACK=never, the error lists what was tried";
  }
  return finding;
}

}  // namespace spark::inline topology
