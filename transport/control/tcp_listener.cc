#include "transport/control/tcp_listener.h"

#include <new>
#include <utility>

#include "spark/shortage.h"

namespace spark::inline control {
namespace {

// A flood of callers must leave the service thread time for its other work.
constexpr size_t kMostAcceptsAtOnce = 32;
// Longer than a caller waits before it calls again.
constexpr Duration kTimeToSayOutOfMemory = 1s;

// Takes the same time wherever they differ.
bool sameToken(const Token& a, const Token& b) { return ((a[0] ^ b[0]) | (a[1] ^ b[1])) == 0; }

}  // namespace

TcpListener::TcpListener(Context& context, Admit admit)
    : context_(context),
      admit_(std::move(admit)),
      server_(context.platform.network.listen(context.local.loopbackOnly())) {}

void TcpListener::serve() {
  try {
    for (auto stranger = strangers_.begin(); stranger != strangers_.end();) awaitAuth(stranger++);
    admitCallers();
    acceptCallers();
  } catch (const std::bad_alloc&) {
    noteOutOfMemory();
    noteTurnedAway(ENOMEM);
    throw;
  }
}

void TcpListener::noteOutOfMemory() { outOfMemoryUntil_ = context_.loop.now() + kTimeToSayOutOfMemory; }

void TcpListener::admitCallers() {
  for (auto next = welcomed_.begin(); next != welcomed_.end();) {
    Caller& caller = *next;
    const bool open = caller.claim.read(*caller.socket) == 0;
    if (open && !caller.claim.whole() && !context_.loop.reachedOrWakeAt(caller.deadline)) {
      ++next;
      continue;
    }
    Caller leaving = std::move(caller);
    next = welcomed_.erase(next);
    if (leaving.claim.whole()) {
      admit_(leaving.claim.record(), std::move(leaving.socket));
      turningAway_.reset();
    } else if (open) {
      leaving.socket->resetOnClose();  // the caller may already count it as a control socket
    }
  }
}

void TcpListener::acceptCallers() {
  for (size_t count = 0; count < kMostAcceptsAtOnce; count++) {
    if (spare_.empty()) spare_.emplace_back();
    auto [socket, shortage] = server_->accept();
    if (!socket) {
      if (shortage != 0) noteTurnedAway(shortage);
      return;
    }
    spare_.front() = {std::move(socket), context_.loop.now() + kHandshakeTime, shortage};
    strangers_.splice(strangers_.end(), spare_);
    awaitAuth(std::prev(strangers_.end()));
    if (strangers_.size() > kMaxHalfOpen) strangers_.pop_front();
  }
  context_.loop.repeatWithin(0s);
}

void TcpListener::noteTurnedAway(int shortage) {
  context_.loop.stayAlert();  // nothing says when a descriptor or memory is free again
  const Failure why = systemFailure("cannot accept a connection from a peer", shortage);
  context_.noteIfShortage(why);
  const Time now = context_.loop.now();
  const bool continues = turningAway_ && now - turningAway_->last < RecentShortage::kRememberedFor;
  turningAway_ = {why, continues ? turningAway_->since : now, now};
}

std::optional<Failure> TcpListener::lastingShortage() const {
  const Time now = context_.loop.now();
  const Duration limit = context_.timeToBuild();
  // A caller gives up at about this same limit, so its last call may come before it.
  if (!turningAway_ || now - turningAway_->last >= RecentShortage::kRememberedFor ||
      now - turningAway_->since < limit || turningAway_->last - turningAway_->since < limit / 2)
    return std::nullopt;
  return Failure(Failure::Kind::kShortage, turningAway_->why.warning().after(context_.local.summary().name + " "),
                 turningAway_->why.errorNumber());
}

void TcpListener::awaitAuth(std::list<Caller>::iterator stranger) {
  Caller& caller = *stranger;
  const bool open = caller.auth.read(*caller.socket) == 0;
  if (open && !caller.auth.whole() && !context_.loop.reachedOrWakeAt(caller.deadline)) return;

  // It leaves the strangers first, so that running out of memory cannot have it answered twice.
  std::list<Caller> leaving;
  leaving.splice(leaving.end(), strangers_, stranger);
  if (!open || !caller.auth.whole()) return;
  const AuthRecord& auth = caller.auth.record();
  const bool known =
      auth.magic == kMagic && auth.version == kProtocolVersion && sameToken(auth.token, context_.self.token);
  if (!known || welcomed_.size() >= kMaxUnclaimed) return;
  if (context_.loop.now() < outOfMemoryUntil_) caller.shortage = ENOMEM;
  const int error = writeRecord(*caller.socket, Welcome{context_.self.id, caller.shortage});
  if (caller.shortage != 0) {
    noteTurnedAway(caller.shortage);
  } else if (error == 0) {
    welcomed_.splice(welcomed_.end(), leaving);
  }
}

}  // namespace spark::inline control
