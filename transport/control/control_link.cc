#include "transport/control/control_link.h"

#include <algorithm>
#include <cerrno>

namespace spark::inline control {
namespace {

constexpr Duration kAnswerTime = 300ms;
constexpr Duration kFirstDialPatience = 7s;
constexpr Duration kRedialPatience = 1500ms;  // a fresh call beats waiting out TCP's backoff
constexpr Duration kDialGap = 250ms;
constexpr Duration kStallCheckGap = 500ms;
constexpr Duration kRefusalIsFinalAfter = 400ms;
constexpr Duration kCloseIsFinalAfter = 1500ms;
constexpr size_t kMostFramesAtOnce = 1024;

}  // namespace

void ControlLink::learn(const Token& token, uint16_t port, std::vector<Address> addresses) {
  remote_.token = token;
  remote_.port = port;
  addresses_ = std::move(addresses);
}

void ControlLink::adopt(std::unique_ptr<Socket> socket) { addSocket(std::move(socket)); }

void ControlLink::addSocket(std::unique_ptr<Socket> socket) {
  provenAddresses_.insert(socket->remoteAddress());
  if (sockets_.size() == kMaxSockets) {
    const auto oldest = std::next(sockets_.begin());
    oldest->resetOnClose();
    sockets_.erase(oldest);
  }
  sockets_.emplace_back(std::move(socket));
  noteHeard();
}

void ControlLink::noteHeard() {
  refusedSince_.reset();
  parting_.reset();
}

void ControlLink::send(const Message& message) {
  if (unanswered_.empty()) waitingSince_ = context_.loop.now();
  unanswered_.push_back(encodeMessage(message));
}

void ControlLink::ping() {
  if (unanswered_.empty() && context_.loop.now() >= waitingSince_ + kAnswerTime) send(Ping{});
}

void ControlLink::hangUp() {
  sockets_.clear();
  dialer_.reset();
}

void ControlLink::flush() {
  const bool everywhere = !unanswered_.empty() && context_.loop.reachedOrWakeAt(waitingSince_ + kAnswerTime);
  for (FramedSocket& framed : sockets_) {
    framed.flush();
    if (framed.backlogged()) continue;
    if (everywhere || &framed == &sockets_.front()) writeUnanswered(framed);
    if (framed.owesAcknowledgement) framed.write(0, received_, {});
    framed.flush();
  }
}

void ControlLink::writeUnanswered(FramedSocket& framed) {
  framed.lastWritten = std::max(framed.lastWritten, answered_);
  while (framed.lastWritten < answered_ + unanswered_.size()) {
    const Bytes& message = unanswered_[framed.lastWritten - answered_];
    framed.write(framed.lastWritten + 1, received_, message);
  }
}

std::vector<Message> ControlLink::serve(bool wanted) {
  if (unanswered_.size() > kMaxUnanswered)
    throw Failure(Failure::Kind::kRemote, format("more than %zu control messages went unanswered", kMaxUnanswered));
  std::vector<Message> messages;
  for (auto framed = sockets_.begin(); framed != sockets_.end();) readSocket(framed++, messages);
  dropFailedSockets();
  serveDialer(wanted || parting_);
  return messages;
}

void ControlLink::readSocket(std::list<FramedSocket>::iterator framed, std::vector<Message>& messages) {
  for (size_t count = 0; count < kMostFramesAtOnce; count++) {
    const std::optional<ControlFrame> frame = framed->read();
    if (!frame) return;
    requireWellFormed(frame->number <= received_ + 1, "a gap in the numbering");
    requireWellFormed(frame->acknowledged <= answered_ + unanswered_.size(), "an answer to nothing");

    if (frame->acknowledged > answered_) {
      unanswered_.erase(unanswered_.begin(),
                        unanswered_.begin() + static_cast<ptrdiff_t>(frame->acknowledged - answered_));
      answered_ = frame->acknowledged;
      waitingSince_ = context_.loop.now();
      sockets_.splice(sockets_.begin(), sockets_, framed);
    }
    if (frame->number != 0) framed->owesAcknowledgement = true;
    if (frame->number == received_ + 1) {
      messages.push_back(decodeMessage(frame->message));
      received_++;
    }
    noteHeard();
  }
  context_.loop.repeatWithin(0s);
}

void ControlLink::dropFailedSockets() {
  if (context_.loop.now() >= nextStallCheck_) {
    nextStallCheck_ = context_.loop.now() + kStallCheckGap;
    for (FramedSocket& framed : sockets_) framed.checkForStall();
  }
  for (FramedSocket& framed : sockets_) {
    if (framed.error() == EPIPE) parting_ = {LinkEvidence::Parting::kClosed, context_.loop.now()};
    if (framed.error() == ECONNRESET && !parting_) parting_ = {LinkEvidence::Parting::kReset, context_.loop.now()};
    // Our packets may still reach a peer whose own are lost, and it must not take this for our exit.
    if (framed.error() != 0) framed.resetOnClose();
  }
  const size_t dropped = sockets_.remove_if([](const FramedSocket& framed) { return framed.error() != 0; });
  // The sockets that remain may be just as dead.
  if (dropped > 0 && unanswered_.empty()) send(Ping{});
}

void ControlLink::serveDialer(bool wanted) {
  if (!wanted || (hasSocket() && !overdue())) {
    dialer_.reset();
    return;
  }
  if (!dialer_) {
    if (remote_.port == 0 || !context_.loop.reachedOrWakeAt(nextDial_)) return;
    std::vector<Address> addresses = addresses_;
    for (const Address& proven : provenAddresses_)
      if (std::find(addresses.begin(), addresses.end(), proven) == addresses.end()) addresses.push_back(proven);
    for (const FramedSocket& framed : sockets_) std::erase(addresses, framed.address());
    dialer_.emplace(context_, remote_, addresses, Claim{localId_}, hadSocket() ? kRedialPatience : kFirstDialPatience);
  }

  std::unique_ptr<Socket> socket = dialer_->serve();
  const bool refused = std::any_of(provenAddresses_.begin(), provenAddresses_.end(),
                                   [&](const Address& address) { return dialer_->refusedAt(address); });
  if (refused && !refusedSince_) refusedSince_ = context_.loop.now();
  if (const int shortage = dialer_->takeCalleeShortage()) {
    peerShortage_ = shortage;
    noteHeard();
  }
  if (socket) {
    addSocket(std::move(socket));
  } else if (!dialer_->failed()) {
    return;
  } else if (!dialer_->metShortage()) {
    dialFailure_ = dialer_->describeFailures();
  }
  dialer_.reset();
  nextDial_ = context_.loop.now() + kDialGap;
}

bool ControlLink::overdue() const { return !unanswered_.empty() && context_.loop.now() >= waitingSince_ + kAnswerTime; }

LinkEvidence ControlLink::gatherEvidence() {
  EventLoop& loop = context_.loop;
  LinkEvidence evidence;
  if (hasSocket()) evidence.sockets = overdue() ? LinkEvidence::Sockets::kOverdue : LinkEvidence::Sockets::kAnswering;
  // A socket that answers says more than a call that is still on its way.
  if (dialer_ && dialer_->awaitsProcess() && evidence.sockets != LinkEvidence::Sockets::kAnswering) {
    evidence.calls = LinkEvidence::Calls::kAwaitingProcess;
  } else if (refusedSince_ && loop.reachedOrWakeAt(*refusedSince_ + kRefusalIsFinalAfter)) {
    evidence.calls = LinkEvidence::Calls::kRefused;
  }
  if (parting_) evidence.parting = parting_->how;
  if (evidence.parting == LinkEvidence::Parting::kClosed && loop.reachedOrWakeAt(parting_->when + kCloseIsFinalAfter))
    evidence.parting = LinkEvidence::Parting::kClosedLongAgo;
  return evidence;
}

}  // namespace spark::inline control
