#include "transport/control/gate.h"

namespace spark {
namespace {

// A flood of callers must leave the service thread time for its other work.
constexpr size_t kMostAcceptsAtOnce = 32;

// Takes the same time wherever they differ.
bool sameToken(const Token& a, const Token& b) { return ((a[0] ^ b[0]) | (a[1] ^ b[1])) == 0; }

}  // namespace

Gate::Gate(Context& context)
    : context_(context), server_(context.platform.network.listen(context.local.loopbackOnly())) {}

std::vector<Gate::Admitted> Gate::serve() {
  strangers_.remove_if([&](Caller& caller) { return !awaitKnock(caller); });
  for (size_t count = 1; auto socket = server_->accept(); count++) {
    Caller caller{std::move(socket), context_.pass.now() + kHandshakeTime};
    if (awaitKnock(caller)) strangers_.push_back(std::move(caller));
    if (strangers_.size() > kMaxHalfOpen) strangers_.pop_front();
    if (count < kMostAcceptsAtOnce) continue;
    context_.pass.repeatWithin(0s);
    break;
  }

  std::vector<Admitted> admitted;
  welcomed_.remove_if([&](Caller& caller) {
    if (caller.claim.read(*caller.socket) != 0) return true;
    if (!caller.claim.whole()) return context_.pass.reached(caller.deadline);
    admitted.push_back({caller.claim.record(), std::move(caller.socket)});
    return true;
  });
  return admitted;
}

bool Gate::awaitKnock(Caller& caller) {
  if (caller.knock.read(*caller.socket) != 0) return false;
  if (!caller.knock.whole()) return !context_.pass.reached(caller.deadline);

  const Knock& knock = caller.knock.record();
  const bool known =
      knock.magic == kMagic && knock.version == kProtocolVersion && sameToken(knock.token, context_.self.token);
  if (known && welcomed_.size() < kMaxUnclaimed && writeRecord(*caller.socket, Welcome{context_.self.id}) == 0)
    welcomed_.push_back(std::move(caller));
  return false;
}

}  // namespace spark
