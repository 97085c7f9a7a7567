#include "transport/paths/path.h"

#include <algorithm>
#include <utility>

namespace spark::inline paths {
namespace {

constexpr Duration kAskAfter = 2 * EventLoop::kTick;
// Each further packet makes the peer's NIC ask for what it missed, so one loss costs no timeout.
constexpr Duration kAskAgainAfter = 90ms;
constexpr Duration kLeastPatience = 1s;
constexpr Duration kPatienceWithLastPath = 3s;
constexpr Duration kMostPatience = 4s;  // the QP runs out of retries soon after
constexpr int kRoundTripsOfPatience = 3;

}  // namespace

Path::Path(Context& context, const ListedPath& listed, Probe& probe)
    : context_(context),
      id_(listed.path),
      candidate_(probe.candidate()),
      attributes_(probe.attributes()),
      scansBeforeConnecting_(probe.scansBeforeConnecting()),
      queue_(context.platform.workers, probe.takeQueue()),
      roundTrip_(listed.roundTrip),
      quietSince_(context.loop.now()),
      pendingSince_(quietSince_) {
  requireWellFormed(alive(), "a path that was never probed");
  // The probe's time may include a wait for a repair or for a lost packet, so it is measured again.
  if (patience() > kLeastPatience) askForProof();
}

RailPlan Path::planRail(size_t qps) const {
  RailPlan plan{context_.local.half(candidate_.local.half), attributes_};
  std::generate_n(std::back_inserter(plan.randoms), qps, std::cref(context_.platform.random));
  return plan;
}

Duration Path::patience() const {
  return std::clamp(kRoundTripsOfPatience * roundTrip_, kLeastPatience, kMostPatience);
}

bool Path::overdue() const { return askedAt_ && context_.loop.now() - *askedAt_ >= patience() / 2; }

void Path::askForProof() {
  if (!proof_) proof_ = Proof{};
  context_.loop.stayAlert();
}

std::optional<std::string> Path::checkAnswers(bool isLastPath) {
  const Time now = context_.loop.now();
  Noted noted = std::exchange(noted_, Noted::kNothing);
  const uint64_t acknowledged = queue_->acknowledged();
  if (acknowledged != queue_->written() || queue_->faulted())
    if (const std::optional<PathFault> fault = queue_->poll().fault) return fault->evidence;
  if (queue_->acknowledged() != acknowledged) noted = Noted::kHeard;
  // Behind a long queue our own packet is repeated though nothing was lost, and the NIC counts that as loss.
  if (now - pendingSince_ >= ProbeQueue::kBeforeRepeating && acknowledged != queue_->written())
    context_.troubledHalves.insert(candidate_.local.half);
  if (noted == Noted::kHeard) askedAt_.reset();
  if (noted != Noted::kDemand && !askedAt_) quietSince_ = now;

  try {
    if (proof_) serveProof();
    if (now - quietSince_ < kAskAfter) return std::nullopt;
    if (!askedAt_) askedAt_ = now;
    if (now - *askedAt_ >= kAskAgainAfter) context_.local.lookForLostLink();
    context_.loop.stayAlert();
    const Duration limit = std::max(patience(), isLastPath ? kPatienceWithLastPath : 0s);
    if (now - *askedAt_ >= limit)
      return "no acknowledgement for " + inSeconds(std::chrono::floor<std::chrono::milliseconds>(limit));
    if (now - lastWritten_ >= kAskAgainAfter) writeFullPacket();
  } catch (const Failure& failure) {
    return failure.what();
  }
  return std::nullopt;
}

void Path::serveProof() {
  const Time now = context_.loop.now();
  context_.loop.stayAlert();
  if (proof_->write == 0) {
    const uint64_t before = queue_->written();
    writeFullPacket();
    if (queue_->written() != before) proof_ = {queue_->written(), now};
  } else if (queue_->acknowledged() >= proof_->write) {
    provenAt_ = proof_->sentAt;
    roundTrip_ = std::min(roundTrip_, now - provenAt_);
    proof_.reset();
  }
}

// Full, so that a wire whose MTU has shrunk is caught too.
void Path::writeFullPacket() {
  if (queue_->acknowledged() == queue_->written()) pendingSince_ = context_.loop.now();
  queue_->write(candidate_.mtu, std::nullopt);
  lastWritten_ = context_.loop.now();
}

std::optional<std::string> Path::checkLocalHalf() const {
  const LocalHost& local = context_.local;
  if (local.scanInForce() <= scansBeforeConnecting_) return std::nullopt;
  const HalfSummary* half = local.summary().find(candidate_.local.half);
  if (half == nullptr || !half->up) return "the link went down";
  if (half->mtu < candidate_.mtu) return "its MTU was lowered";
  if (!local.holds(half->key, candidate_.local.gid, queue_->gidIndex()))
    return format("the address %s was removed or moved to another GID index",
                  candidate_.local.gid.address.text().c_str());
  return std::nullopt;
}

}  // namespace spark::inline paths
