#include "tools/cluster/session.h"

#include <algorithm>
#include <utility>

#include "spark/failure.h"
#include "topology/counters.h"
#include "topology/pcie.h"
#include "topology/warning_line.h"

namespace spark::cluster {
namespace {

using Purpose = SessionPlan::Purpose;

constexpr size_t kMostAlerts = 16;
constexpr size_t kMostFailedProbes = 32;
// 0.54 s. By default a QP waits for 4.3 s before it repeats a lost packet, which is longer than a whole check.
constexpr int kBriskAckTimeout = 17;

Settings settingsFor(Settings settings, Purpose purpose) {
  if (purpose == Purpose::kJob) return settings;
  // These would hide part of the network. Each host's own diagnosis says what they cost.
  settings.ibHca.clear();
  settings.gidIndex.reset();
  settings.ibDisable = false;
  settings.relay = false;
  settings.ackTimeout = kBriskAckTimeout;
  // A pair that may use TCP settles as soon as every candidate has been tried.
  settings.tcpFallback = purpose == Purpose::kMeasure ? TcpFallback::kNever : TcpFallback::kAlways;
  return settings;
}

uint64_t growth(uint64_t before, uint64_t after) { return after > before ? after - before : 0; }

}  // namespace

void narrow(HostSnapshot& host, const SessionPlan& plan) {
  if (plan.purpose == Purpose::kJob) return;
  std::erase_if(host.halves, [&](const HalfInfo& half) {
    return std::find(plan.halves.begin(), plan.halves.end(), half.key()) == plan.halves.end();
  });
  for (HalfInfo& half : host.halves) {
    if (plan.purpose == Purpose::kProbeIpv4)
      std::erase_if(half.gids, [](const GidEntry& entry) {
        return !entry.gid.address.isV4() || entry.gid.type != GidType::kRoceV2;
      });
    for (const Candidate& path : plan.paths) {
      if (path.local.half != half.key()) continue;
      half.mtu = std::min<uint32_t>(half.mtu, path.mtu);
      // Without its twin in sight, the transport would trust an IPv4 address that it had passed over for ARP flux.
      std::erase_if(half.gids,
                    [&](const GidEntry& entry) { return entry.gid.address.isV4() && entry.gid != path.local.gid; });
    }
  }
}

Session::Session(const Settings& settings, const SessionPlan& plan, std::vector<HalfInfo> halves)
    : transport_(settingsFor(settings, plan.purpose), {}, *this, [plan](HostSnapshot& host) { narrow(host, plan); }),
      halves_(std::move(halves)) {
  listener_ = transport_.listen(0, handle_);
}

void Session::alert(const Warning& warning) {
  const std::lock_guard guard(alertsMutex_);
  if (alerts_.size() < kMostAlerts) alerts_.push_back(lineOf(warning));
}

SessionResults Session::look(const std::vector<SessionHandle>& others) {
  for (const SessionHandle& other : others) calls_.push_back({std::bit_cast<HandleBytes>(other)});
  SessionResults news;
  for (Call& call : calls_) {
    try {
      call.over = call.over || transport_.connect(call.handle, {}) != nullptr;
    } catch (const Failure& failure) {
      call = {.over = true, .refusal = failure.what()};
    }
    news.refusals.push_back(call.refusal);
  }
  for (PeerStatus& peer : transport_.status().peers) {
    if (peer.host.hostId == 0) continue;  // it has not said hello
    ProbeResult& result = news.peers.emplace_back(ProbeResult{.hostId = peer.host.hostId, .settled = peer.settled});
    for (const PathStatus& path : peer.paths)
      if (path.state != PathStatus::State::kLost) result.paths.push_back(path.candidate);
    result.failed = std::move(peer.failedProbes);
    result.failed.resize(std::min(result.failed.size(), kMostFailedProbes));
  }
  return news;
}

// One connection at a time in each direction, so that both hosts number them alike.
std::optional<JoinedSession> Session::join(const SessionHandle& other) {
  const auto firstMissing = [](Way& way) { return std::find(way.connections.begin(), way.connections.end(), nullptr); };
  try {
    if (const auto next = firstMissing(out_); next != out_.connections.end())
      *next = transport_.connect(std::bit_cast<HandleBytes>(other),
                                 {.earlierToHandle = static_cast<size_t>(next - out_.connections.begin())});
    if (const auto next = firstMissing(in_); next != in_.connections.end()) *next = transport_.accept(listener_);
  } catch (const Failure& failure) {
    return JoinedSession{.failure = failure.what()};
  }
  if (out_.connections.back() == nullptr || in_.connections.back() == nullptr) return std::nullopt;

  const Status status = transport_.status();
  JoinedSession joined;
  for (const PeerStatus& peer : status.peers) {
    std::vector<Candidate> proven;
    for (const PathStatus& path : peer.paths)
      if (path.state != PathStatus::State::kLost) proven.push_back(path.candidate);
    for (const size_t index : choosePaths(status.host, peer.host, proven, 0)) joined.paths.push_back(proven[index]);
  }
  std::erase_if(halves_, [&](const HalfInfo& half) {
    return std::none_of(joined.paths.begin(), joined.paths.end(),
                        [&](const Candidate& path) { return path.local.half == half.key(); });
  });
  usable_ = true;
  return joined;
}

Outcome Session::run(const Run& run, Host& host) {
  if (!usable_) return {.failure = "there is no connection"};
  Outcome outcome;
  const HalfCounters before = count(host);
  const std::vector<HalfBytes> sentBefore = bytesSent();
  try {
    provide(out_, sendMemory_, wordsNeeded(run, true));
    provide(in_, receiveMemory_, wordsNeeded(run, false));
    // A device on no PCIe link is made of software.
    runTraffic(run, out_, in_, !std::ranges::all_of(halves_, linkIsKnown), outcome);
  } catch (const Failure& failure) {
    outcome.failure = failure.what();
    usable_ = false;
    // So that the other host need not wait for a stall.
    for (const Way* way : {&out_, &in_})
      for (Connection* connection : way->connections) transport_.close(connection);
  }

  const HalfCounters after = count(host);
  outcome.counted = {growth(before.packets, after.packets), growth(before.lossEvents, after.lossEvents),
                     growth(before.congestionEvents, after.congestionEvents)};
  outcome.sent = bytesSent();
  for (HalfBytes& total : outcome.sent)
    for (const HalfBytes& earlier : sentBefore)
      if (earlier.half == total.half) total.bytes = growth(earlier.bytes, total.bytes);
  const std::lock_guard guard(alertsMutex_);
  outcome.alerts = std::exchange(alerts_, {});
  return outcome;
}

void Session::provide(Way& way, std::vector<uint64_t>& memory, size_t words) {
  if (words <= way.memory.size()) return;
  for (size_t index = 0; index < kConnections; index++)
    transport_.deregisterMemory(way.connections[index], std::exchange(way.registrations[index], nullptr));
  memory = std::vector<uint64_t>();
  // NCCL's buffers are aligned, and a NIC is slower on memory that is not.
  constexpr size_t kAlignment = 4096;
  memory.resize(words + kAlignment / sizeof(uint64_t));
  const size_t skipped = (kAlignment - reinterpret_cast<uintptr_t>(memory.data()) % kAlignment) / sizeof(uint64_t);
  way.memory = std::span(memory).subspan(skipped, words);
  for (size_t index = 0; index < kConnections; index++)
    way.registrations[index] =
        transport_.registerMemory(way.connections[index], way.memory.data(), way.memory.size_bytes());
}

HalfCounters Session::count(Host& host) const {
  HalfCounters total;
  for (const HalfInfo& half : halves_) total += host.counters(half).value_or(HalfCounters{});
  return total;
}

std::vector<HalfBytes> Session::bytesSent() {
  std::vector<HalfBytes> sent;
  for (const PeerStatus& peer : transport_.status().peers)
    for (const Carried& carried : peer.carried) sent.push_back({carried.half, carried.sent});
  return sent;
}

}  // namespace spark::cluster
