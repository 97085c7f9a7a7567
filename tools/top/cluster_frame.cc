#include "tools/top/cluster_frame.h"

#include <algorithm>

namespace spark::inline tools {
namespace {

bool hasWaitedLong(const PeerFrame& peer) { return peer.status.oldest && peer.status.oldest->age >= kHungAfter; }

Holdup::Reason reasonOf(const ClusterFrame::Host* host, const OpenRequest& request) {
  using Reason = Holdup::Reason;
  const auto answers = [](const ProcessFrame& frame) { return frame.process.status.has_value(); };
  if (host != nullptr && !std::ranges::all_of(host->frame.processes, answers)) return Reason::kStopped;
  if (host != nullptr && host->frame.processes.empty()) return Reason::kGone;
  if (request.awaits != OpenRequest::Awaits::kMessage && request.awaits != OpenRequest::Awaits::kGrant)
    return Reason::kNetwork;
  if (host == nullptr) return Reason::kUnseen;
  const auto waits = [](const ProcessFrame& frame) { return std::ranges::any_of(frame.peers, hasWaitedLong); };
  return std::ranges::any_of(host->frame.processes, waits) ? Reason::kCircle : Reason::kIdle;
}

}  // namespace

const ClusterFrame::Host* ClusterFrame::hostOf(const PeerStatus& peer) const {
  const auto isPeer = [&](const ProcessFrame& frame) {
    return frame.process.status && frame.process.status->host.hostId == peer.host.hostId;
  };
  const auto isPeers = [&](const HalfFrame& half) { return peer.host.find(half.now.key) != nullptr; };
  const auto found = std::ranges::find_if(hosts, [&](const Host& host) {
    return host.hostId == peer.host.hostId || std::ranges::any_of(host.frame.processes, isPeer) ||
           std::ranges::any_of(host.frame.halves, isPeers);
  });
  return found == hosts.end() ? nullptr : &*found;
}

std::string ClusterFrame::nameOf(const PeerStatus& peer) const {
  const Host* host = hostOf(peer);
  return host != nullptr ? host->frame.host : peer.host.name;
}

bool ClusterFrame::healthy() const {
  return absences.empty() && std::ranges::all_of(hosts, &Frame::healthy, &Host::frame);
}

std::vector<Holdup> findHoldups(const ClusterFrame& cluster) {
  std::vector<Holdup> holdups;
  for (const ClusterFrame::Host& host : cluster.hosts)
    for (const ProcessFrame& process : host.frame.processes)
      for (const PeerFrame& peer : process.peers) {
        if (!hasWaitedLong(peer)) continue;
        const std::string name = cluster.nameOf(peer.status);
        auto holdup = std::ranges::find(holdups, name, &Holdup::host);
        if (holdup == holdups.end()) holdup = holdups.insert(holdup, {name});
        holdup->reason = std::min(holdup->reason, reasonOf(cluster.hostOf(peer.status), *peer.status.oldest));
        holdup->longest = std::max(holdup->longest, peer.status.oldest->age);
        if (std::ranges::count(holdup->waiting, host.frame.host) == 0) holdup->waiting.push_back(host.frame.host);
      }
  if (holdups.empty()) return {};
  const Holdup::Reason first = std::ranges::min(holdups, {}, &Holdup::reason).reason;
  std::erase_if(holdups, [&](const Holdup& holdup) { return holdup.reason != first; });
  return holdups;
}

}  // namespace spark::inline tools
