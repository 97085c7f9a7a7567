#include "tools/top/frame.h"

#include <algorithm>
#include <array>

#include "spark/text.h"
#include "topology/counters.h"
#include "topology/wording.h"

namespace spark::inline tools {
namespace {

using PathState = PathStatus::State;

// Null if there is none.
template <class Item, class Key>
const Item* withKey(const std::vector<Item>& items, Key Item::*member, const Key& key) {
  const auto found = std::find_if(items.begin(), items.end(), [&](const Item& item) { return item.*member == key; });
  return found == items.end() ? nullptr : &*found;
}

uint64_t gainOf(uint64_t before, uint64_t now) { return now > before ? now - before : 0; }

// Of the paths on one half, the one that says most about it.
const PathStatus* mostTelling(const PeerStatus& peer, HalfKey half) {
  for (const PathState state : {PathState::kUnanswered, PathState::kInUse, PathState::kLost, PathState::kSpare})
    for (const PathStatus& path : peer.paths)
      if (path.candidate.local.half == half && path.state == state) return &path;
  return nullptr;
}

PeerFrame makePeerFrame(const PeerStatus& peer, const PeerStatus* before, double seconds) {
  PeerFrame frame{.status = peer};
  const auto add = [&](HalfKey half, RailRow row, bool evenIfUnused) {
    const Carried* total = withKey(peer.carried, &Carried::half, half);
    if (total == nullptr && !evenIfUnused) return;
    row.total = total != nullptr ? *total : Carried{half};
    if (const Carried* earlier = before != nullptr ? withKey(before->carried, &Carried::half, half) : nullptr)
      row.rate = {static_cast<double>(gainOf(earlier->sent, row.total.sent)) / seconds,
                  static_cast<double>(gainOf(earlier->received, row.total.received)) / seconds};
    frame.moving = frame.moving || row.rate.sent > 0 || row.rate.received > 0;
    frame.rails.push_back(std::move(row));
  };
  for (const PathStatus& path : peer.paths) {
    const HalfKey half = path.candidate.local.half;
    if (&path == mostTelling(peer, half))
      add(half, {path.halfName, halfName(peer.host, path.candidate.remote.half), path.state, path.evidence}, true);
  }
  // Rows keep their places as paths come and go.
  std::stable_sort(frame.rails.begin(), frame.rails.end(),
                   [](const RailRow& a, const RailRow& b) { return a.total.half < b.total.half; });
  const bool relayed = !peer.relays.empty();
  add(kByRelay,
      {.half = "relay",
       .state = relayed ? PathState::kInUse : PathState::kSpare,
       .evidence = relayed ? "through " + join(peer.relays, ", and through ") : ""},
      relayed);
  add(kByTcp, {.half = "tcp", .state = peer.onTcp ? PathState::kInUse : PathState::kSpare}, peer.onTcp);
  return frame;
}

ProcessFrame makeProcessFrame(const ProcessStatus& process, const ProcessStatus* before) {
  ProcessFrame frame{process};
  if (!process.status) return frame;
  const bool comparable = before != nullptr && before->status && before->readAt < process.readAt;
  const double seconds = comparable ? std::chrono::duration<double>(process.readAt - before->readAt).count() : 0;
  for (const PeerStatus& peer : process.status->peers) {
    const PeerStatus* earlier = comparable ? withKey(before->status->peers, &PeerStatus::id, peer.id) : nullptr;
    frame.peers.push_back(makePeerFrame(peer, earlier, seconds));
    const Carried* byTcp = withKey(peer.carried, &Carried::half, kByTcp);
    frame.peers.back().payloadOnTcp = peer.onTcp && peer.host.hostId != process.status->host.hostId &&
                                      byTcp != nullptr && byTcp->sent + byTcp->received > 0;
  }
  for (const Forwarded& now : process.status->forwarded) {
    ForwardedRow& row = frame.forwarded.emplace_back(ForwardedRow{now});
    for (size_t at = 0; comparable && at < before->status->forwarded.size(); at++)
      if (const Forwarded& earlier = before->status->forwarded[at]; earlier.from == now.from && earlier.to == now.to)
        row.rate = static_cast<double>(gainOf(earlier.bytes, now.bytes)) / seconds;
  }
  std::stable_sort(frame.peers.begin(), frame.peers.end(),
                   [](const PeerFrame& a, const PeerFrame& b) { return a.status.host.name < b.status.host.name; });
  return frame;
}

HalfFrame makeHalfFrame(const HalfReading& half, const HalfReading* before, const std::vector<ProcessFrame>& all) {
  HalfFrame frame{half};
  if (before != nullptr && before->counters && half.counters)
    frame.gain = countedBetween(*before->counters, *half.counters);
  for (const ProcessFrame& process : all)
    for (const PeerFrame& peer : process.peers)
      for (const RailRow& rail : peer.rails) {
        if (rail.total.half != half.key) continue;
        frame.rate.sent += rail.rate.sent;
        frame.rate.received += rail.rate.received;
      }
  return frame;
}

}  // namespace

bool PeerFrame::troubled() const {
  const auto failing = [](const PathStatus& path) {
    return path.state == PathState::kLost || path.state == PathState::kUnanswered;
  };
  // Once the last connection is closed, nothing looks for a lost path or link.
  const bool watched = status.settled && status.connections > 0;
  return !status.failure.empty() || payloadOnTcp ||
         (watched && (!status.linkUp || std::ranges::any_of(status.paths, failing)));
}

void keepNames(const TopReading& before, TopReading& now) {
  for (ProcessStatus& process : now.processes) {
    const ProcessStatus* earlier = withKey(before.processes, &ProcessStatus::id, process.id);
    if (earlier == nullptr || process.pid != 0) continue;
    process.pid = earlier->pid;
    process.name = earlier->name;
  }
}

Frame makeFrame(const TopReading& before, const TopReading& now) {
  Frame frame{.host = now.host};
  for (const ProcessStatus& process : now.processes)
    frame.processes.push_back(makeProcessFrame(process, withKey(before.processes, &ProcessStatus::id, process.id)));
  for (const HalfReading& half : now.halves)
    frame.halves.push_back(makeHalfFrame(half, withKey(before.halves, &HalfReading::key, half.key), frame.processes));
  return frame;
}

bool Frame::healthy() const {
  return std::all_of(processes.begin(), processes.end(), [](const ProcessFrame& frame) {
    return frame.process.status && std::ranges::none_of(frame.peers, &PeerFrame::troubled);
  });
}

std::vector<std::string> halvesNotWatched(const ProcessStatus& process) {
  std::vector<std::string> names;
  if (process.status)
    for (const HalfKey half : process.status->lossNotWatched) names.push_back(halfName(process.status->host, half));
  return names;
}

const char* stateName(PathStatus::State state) {
  static constexpr std::array kNames{"in-use", "unanswered", "spare", "lost"};
  return kNames.at(static_cast<size_t>(state));
}

const char* awaitsName(OpenRequest::Awaits awaits) {
  static constexpr std::array kNames{"message", "other-stripe", "grant", "acknowledgement", "rails"};
  return kNames.at(static_cast<size_t>(awaits));
}

}  // namespace spark::inline tools
