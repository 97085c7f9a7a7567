#include "transport/peer/balances.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace spark::inline peer {
namespace {

// A second stripe costs a doorbell and two completions, about a microsecond. Striping begins where one half would be
// busy for four times that, so that the extra cost is at most half of the time saved.
constexpr uint64_t kMicrosecondsOnOneHalf = 4;
constexpr size_t kLeastThreshold = 16 * 1024;

constexpr Duration kRelaxAfter = 2s;
constexpr double kLopsided = 0.6;  // of its starting share, which means under half the speed of the other path
constexpr Duration kLopsidedFor = 3s;
constexpr Duration kLossExplainsFor = 30s;

}  // namespace

Striping Balances::striping(const Route& route) {
  if (route.paths.size() < 2) return {};
  const uint32_t homeMbps = mbps(*route.paths[0]);
  const uint32_t otherMbps = mbps(*route.paths[1]);
  auto entry = std::find_if(entries_.begin(), entries_.end(), [&](const Entry& e) { return e.route.sameAs(route); });
  if (entry == entries_.end()) entry = entries_.insert(entry, {route, std::make_shared<Balance>(homeMbps, otherMbps)});

  const size_t rounded =
      std::max<size_t>(std::bit_ceil(std::min(homeMbps, otherMbps) * kMicrosecondsOnOneHalf / 8), kLeastThreshold);
  // NCCL cuts a round size into messages a few bytes either side of a power of two. Striping only some would load one
  // link.
  const size_t derived = rounded - rounded / 64;
  const size_t chosen = context_.settings.stripeThreshold;
  return {.balance = entry->balance,
          .homePath = entry->route.paths[0] == route.paths[0] ? 0U : 1U,
          .threshold = chosen != 0 ? chosen : derived};
}

uint32_t Balances::mbps(const Path& path) const {
  const HalfSummary* local = context_.local.summary().find(path.candidate().local.half);
  const HalfSummary* remote = remote_.find(path.candidate().remote.half);
  return local != nullptr && remote != nullptr ? std::max(std::min(local->linkMbps, remote->linkMbps), 1U) : 1;
}

void Balances::check() {
  entries_.remove_if([](const Entry& entry) { return !entry.route.alive(); });
  for (Entry& entry : entries_) check(entry);
}

void Balances::check(Entry& entry) {
  Balance& balance = *entry.balance;
  const Time now = context_.loop.now();
  if (!balance.takeWeighed()) {
    if (now - entry.weighedAt >= kRelaxAfter && balance.moved()) balance.relax();
    return;
  }
  const Duration weighedFor = std::min(now - std::exchange(entry.weighedAt, now), 2 * EventLoop::kTick);

  const size_t slow = balance.share(0) < balance.startingShare(0) ? 0 : 1;
  const uint32_t share = balance.share(slow);
  entry.lopsidedFor = share > kLopsided * balance.startingShare(slow) ? 0s : entry.lopsidedFor + weighedFor;
  if (entry.lopsidedFor < kLopsidedFor || (entry.reportedAt && now - *entry.reportedAt < kReminderGap)) return;

  // Loss slows a path too, and has a line of its own.
  if (context_.lossSeenAt && now - *context_.lossSeenAt < kLossExplainsFor) return;
  entry.reportedAt = now;
  const Finding finding{
      .cause = Cause::kSlowHalf,
      .evidence =
          format("the path to %s over %s is slow: under full load it carries only %u%% of what the other half does",
                 remote_.name.c_str(),
                 describe(context_.local.summary(), remote_, entry.route.paths[slow]->candidate()).c_str(),
                 100 * share / (Balance::kWhole - share)),
      .cost = "traffic has been moved to the other half, and the port runs below its speed",
      .remedy = "unless another warning reports packet loss, reboot both hosts, or unplug their power for a minute"};
  context_.say(finding.warning(), true);
}

}  // namespace spark::inline peer
