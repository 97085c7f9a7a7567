#include "transport/relay/forwarder.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace spark::inline relay {
namespace {

constexpr Duration kLongestGapWhileHolding = 100ms;

}  // namespace

Forwarder::~Forwarder() {
  for (Passage& passage : passages_)
    if (passage.forwarding) poller_->remove(*passage.forwarding);
}

void Forwarder::add(const OpenHop& open, Hop in) {
  const std::string& name = context_.local.summary().name;
  const auto inLane = [&](const Passage& passage) { return passage.open.pipe.lane == open.pipe.lane; };
  if (!context_.settings.relay) return in->end(Failure(Failure::Kind::kRemote, "NCCL_SPARK_RELAY is off on " + name));
  if (static_cast<size_t>(std::ranges::count_if(passages_, inLane)) == kMaxConnections)
    return in->end(Failure(Failure::Kind::kRemote, Warning(Cause::kTooManyConnections,
                                                           format("%s relays %zu connections, which is its limit",
                                                                  name.c_str(), kMaxConnections),
                                                           "use fewer communicators or channels")));
  const std::vector<ProcessId>& route = open.pipe.route;
  passages_.emplace_back(context_, open, Ends(mesh_.nameOf(route.front()), mesh_.nameOf(route.back())), std::move(in));
}

void Forwarder::serve(bool armedQueueWoke) {
  bool woken = armedQueueWoke;
  passages_.remove_if([&](Passage& passage) {
    if (!advance(passage)) {
      stopForwarding(passage);
      return true;
    }
    // New rails are not armed, and may have brought arrivals from the old.
    woken = woken || (passage.forwarding && passage.armedEpoch != passage.in->rails().epoch());
    return false;
  });
  keepMoving(woken);
}

bool Forwarder::advance(Passage& passage) {
  for (const Hop* hop : {&passage.in, &passage.out}) {
    if (!*hop || !(*hop)->ending()) continue;
    const Hop& other = hop == &passage.in ? passage.out : passage.in;
    if (other && (*hop)->ending()->cause == Ending::Cause::kFailed) other->end(*(*hop)->ending());
    return false;
  }
  try {
    if (passage.out || !passage.pinning.done() || !passage.in->ready()) return true;
    poller_->makeRoom();  // since nothing may fail between opening the hop and serving it
    passage.out = mesh_.openNextHop(passage.open.trafficClass, passage.open.pipe);
  } catch (const Failure& failure) {
    passage.in->end(failure);
    return false;
  }
  poller_->add(
      passage.forwarding.emplace(passage.in->connection(), passage.out->connection(), passage.pinning.buffer()));
  return true;
}

void Forwarder::stopForwarding(Passage& passage) {
  if (!passage.forwarding) return;
  poller_->remove(*passage.forwarding);
  if (passage.open.pipe.lane == Lane::kPayload &&
      (bytesOfEnded_.size() < kMaxListEntries || bytesOfEnded_.contains(passage.ends)))
    bytesOfEnded_[passage.ends] += passage.forwarding->bytesForwarded();
}

// While the thread sleeps, each pipe's next arrival wakes the service thread, which moves it and starts the thread.
void Forwarder::keepMoving(bool woken) {
  if (polling_ && !polling_->finished) return;
  if (polling_ && polling_->failure) context_.noteIfShortage(*polling_->failure);
  if (!std::exchange(polling_, nullptr) && !woken && !holdingSince_) return;

  for (Passage& passage : passages_) {
    if (!passage.forwarding) continue;
    passage.in->connection().arm();
    passage.armedEpoch = passage.in->rails().epoch();
  }
  const Poller::Activity activity = poller_->stepOnce();
  if (activity == Poller::Activity::kMoved)
    polling_ = context_.platform.workers.repeat([poller = poller_] { return poller->step(); });
  if (activity != Poller::Activity::kHolding) return holdingSince_.reset();
  // A grant raises no event.
  if (!holdingSince_) holdingSince_ = context_.loop.now();
  context_.loop.pollSince(*holdingSince_, kLongestGapWhileHolding);
}

std::vector<Forwarded> Forwarder::status() {
  std::map<Ends, Forwarded> byEnds;
  for (const auto& [ends, bytes] : bytesOfEnded_) byEnds[ends].bytes = bytes;
  for (const Passage& passage : passages_) {
    if (passage.open.pipe.lane != Lane::kPayload) continue;
    Forwarded& forwarded = byEnds[passage.ends];
    forwarded.connections++;
    forwarded.bufferBytes += kRelaySlots * kPieceBytes;
    if (passage.forwarding) forwarded.bytes += poller_->bytesOf(*passage.forwarding);
  }
  std::vector<Forwarded> all;
  for (auto& [ends, forwarded] : byEnds) {
    std::tie(forwarded.from, forwarded.to) = ends;
    if (all.size() < kMaxListEntries) all.push_back(std::move(forwarded));
  }
  return all;
}

}  // namespace spark::inline relay
