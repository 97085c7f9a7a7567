#include "transport/control/dialer.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "spark/shortage.h"

namespace spark::inline control {
namespace {

// The best address nearly always answers, and each call costs both hosts a socket, so the others begin a little later.
constexpr Duration kHeadStart = 20ms;
constexpr Duration kWaitForBetterAddress = 10ms;
constexpr Duration kRedialGap = 200ms;
// TCP repeats a SYN after 1 and 3 s, and then not until 7 s. A fresh call notices sooner that an outage has ended.
constexpr Duration kLongestUnansweredCall = 3300ms;

}  // namespace

Dialer::Dialer(Context& context, const Identity& callee, const std::vector<Address>& addresses, const Claim& claim,
               Duration patience)
    : context_(context), callee_(callee), claim_(claim), deadline_(context.loop.now() + patience) {
  Duration delay{};
  for (const Address& address : addresses) {
    Call& call = calls_.emplace_back(Call{address});
    if (context.local.loopbackOnly() && !address.isLoopback()) {
      call.error = ENETUNREACH;
    } else {
      call.redialAt = context.loop.now() + std::exchange(delay, kHeadStart);
    }
  }
}

std::unique_ptr<Socket> Dialer::serve() {
  for (Call& call : calls_) advance(call);

  bool betterPending = false;
  for (Call& call : calls_) {
    if (!call.socket) continue;
    if (!call.welcome.whole()) {
      betterPending = true;
      continue;
    }
    if (!firstWelcome_) firstWelcome_ = context_.loop.now();
    if (betterPending && !context_.loop.reachedOrWakeAt(*firstWelcome_ + kWaitForBetterAddress)) return nullptr;
    const int error = writeRecord(*call.socket, claim_);
    if (error == 0) return std::move(call.socket);
    hangUp(call, error);
  }
  return nullptr;
}

void Dialer::advance(Call& call) {
  if (call.redialAt && context_.loop.reachedOrWakeAt(*call.redialAt))
    call = {.address = call.address,
            .socket = context_.platform.network.dial(call.address, callee_.port),
            .answerBy = std::min(deadline_, context_.loop.now() + kLongestUnansweredCall)};
  if (!call.socket) return;
  if (const int error = greet(call)) hangUp(call, error);
}

int Dialer::greet(Call& call) {
  if (!call.authSent) {
    const int result = call.socket->dialResult();
    if (result == EINPROGRESS) return context_.loop.reachedOrWakeAt(call.answerBy) ? ETIMEDOUT : 0;
    if (remedyForShortage(result) != nullptr)
      context_.noteIfShortage(systemFailure("cannot connect to a peer", result));
    if (result != 0) return result;
    call.authSent = true;
    if (const int error = writeRecord(*call.socket, AuthRecord{.token = callee_.token})) return error;
  }
  if (const int error = call.welcome.read(*call.socket)) return error;
  // No deadline from here: the process may be stopped, and its kernel's answers show that it lives.
  if (!call.welcome.whole()) return call.socket->stalled() ? ETIMEDOUT : 0;
  const Welcome& welcome = call.welcome.record();
  if ((welcome.callee | kSelfBit) != (callee_.id | kSelfBit)) return EPROTO;
  if (welcome.shortage == 0) return 0;
  const auto shortage = static_cast<int>(welcome.shortage);
  return remedyForShortage(shortage) != nullptr ? calleeShortage_ = shortage : EPROTO;
}

// A crowded listener turns callers away, and a missing route or a local shortage may pass. Only a clear answer is
// final.
void Dialer::hangUp(Call& call, int error) {
  call.socket.reset();
  call.error = error;
  const bool final = error == ECONNREFUSED || error == EPROTO;
  const Time next = context_.loop.now() + kRedialGap;
  if (!final && next < deadline_) call.redialAt = next;
}

bool Dialer::failed() const {
  return std::all_of(calls_.begin(), calls_.end(), [](const Call& call) { return call.failed(); });
}

bool Dialer::awaitsProcess() const {
  return std::any_of(calls_.begin(), calls_.end(), [](const Call& call) { return call.socket && call.authSent; });
}

bool Dialer::refusedAt(const Address& address) const {
  return std::any_of(calls_.begin(), calls_.end(),
                     [&](const Call& call) { return call.address == address && call.error == ECONNREFUSED; });
}

bool Dialer::metShortage() const {
  return std::ranges::any_of(calls_, [](const Call& call) { return remedyForShortage(call.error) != nullptr; });
}

std::string Dialer::describeFailures() const {
  std::vector<std::string> parts;
  for (const Call& call : calls_) {
    const bool stranger = call.error == EPIPE || call.error == ECONNRESET || call.error == EPROTO;
    parts.push_back(format("%s port %u: %s", call.address.text().c_str(), callee_.port,
                           stranger ? "another program answered" : errorText(call.error).c_str()));
  }
  return join(parts, "; ");
}

}  // namespace spark::inline control
