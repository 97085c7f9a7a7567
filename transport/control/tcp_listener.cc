#include "transport/control/tcp_listener.h"

#include "spark/shortage.h"

namespace spark::inline control {
namespace {

// A flood of callers must leave the service thread time for its other work.
constexpr size_t kMostAcceptsAtOnce = 32;

// Takes the same time wherever they differ.
bool sameToken(const Token& a, const Token& b) { return ((a[0] ^ b[0]) | (a[1] ^ b[1])) == 0; }

}  // namespace

TcpListener::TcpListener(Context& context)
    : context_(context), server_(context.platform.network.listen(context.local.loopbackOnly())) {}

std::vector<TcpListener::Admitted> TcpListener::serve() {
  for (auto stranger = strangers_.begin(); stranger != strangers_.end();) awaitAuth(stranger++);
  acceptCallers();

  std::vector<Admitted> admitted;
  admitted.reserve(welcomed_.size());  // so that running out of memory cannot leave a caller without its socket
  welcomed_.remove_if([&](Caller& caller) {
    if (caller.claim.read(*caller.socket) != 0) return true;
    if (caller.claim.whole()) {
      admitted.push_back({caller.claim.record(), std::move(caller.socket)});
      turningAway_.reset();
      return true;
    }
    if (!context_.loop.reachedOrWakeAt(caller.deadline)) return false;
    caller.socket->resetOnClose();  // the caller may already count it as a control socket
    return true;
  });
  return admitted;
}

void TcpListener::acceptCallers() {
  for (size_t count = 0; count < kMostAcceptsAtOnce; count++) {
    auto [socket, shortage] = server_->accept();
    if (!socket) {
      if (shortage != 0) noteTurnedAway(shortage);
      return;
    }
    awaitAuth(strangers_.insert(strangers_.end(), {std::move(socket), context_.loop.now() + kHandshakeTime, shortage}));
    if (strangers_.size() > kMaxHalfOpen) strangers_.pop_front();
  }
  context_.loop.repeatWithin(0s);
}

void TcpListener::noteTurnedAway(int shortage) {
  const Failure why = systemFailure("cannot accept a connection from a peer", shortage);
  context_.noteIfShortage(why);
  context_.loop.stayAlert();  // nothing says when a descriptor is free again
  const Time now = context_.loop.now();
  const bool continues = turningAway_ && now - turningAway_->last < RecentShortage::kRememberedFor;
  turningAway_ = {why, continues ? turningAway_->since : now, now};
}

std::optional<Failure> TcpListener::lastingShortage() const {
  const Time now = context_.loop.now();
  if (!turningAway_ || now - turningAway_->last >= RecentShortage::kRememberedFor ||
      now - turningAway_->since < context_.timeToBuild())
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
  const int error = writeRecord(*caller.socket, Welcome{context_.self.id, caller.shortage});
  if (caller.shortage != 0) {
    noteTurnedAway(caller.shortage);
  } else if (error == 0) {
    welcomed_.splice(welcomed_.end(), leaving);
  }
}

}  // namespace spark::inline control
