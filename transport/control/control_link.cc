#include "transport/control/control_link.h"

#include <algorithm>
#include <cerrno>

namespace spark {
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

void ControlLink::adopt(std::unique_ptr<Socket> socket) { addLine(std::move(socket)); }

void ControlLink::addLine(std::unique_ptr<Socket> socket) {
  provenAddresses_.insert(socket->remoteAddress());
  if (lines_.size() == kMaxLines) lines_.erase(std::next(lines_.begin()));
  lines_.emplace_back(std::move(socket));
  refusedSince_.reset();
  hungUp_ = false;
  closedAt_.reset();
}

uint64_t ControlLink::send(const Message& message) {
  if (unanswered_.empty()) waitingSince_ = context_.pass.now();
  unanswered_.push_back(encodeMessage(message));
  return answered_ + unanswered_.size();
}

void ControlLink::ping() {
  if (unanswered_.empty() && context_.pass.now() >= waitingSince_ + kAnswerTime) send(Ping{});
}

void ControlLink::hangUp() {
  lines_.clear();
  dialer_.reset();
}

void ControlLink::flush() {
  const bool everywhere = !unanswered_.empty() && context_.pass.reached(waitingSince_ + kAnswerTime);
  for (Line& line : lines_) {
    line.flush();
    if (line.backlogged()) continue;
    if (everywhere || &line == &lines_.front()) writeUnanswered(line);
    if (line.owesAcknowledgement) line.write(0, received_, {});
    line.flush();
  }
}

void ControlLink::writeUnanswered(Line& line) {
  line.lastWritten = std::max(line.lastWritten, answered_);
  while (line.lastWritten < answered_ + unanswered_.size()) {
    const Bytes& message = unanswered_[line.lastWritten - answered_];
    line.write(++line.lastWritten, received_, message);
  }
}

std::vector<Message> ControlLink::serve(bool wanted) {
  if (unanswered_.size() > kMaxUnanswered)
    throw Failure(Failure::Kind::kRemote, format("more than %zu control messages went unanswered", kMaxUnanswered));
  std::vector<Message> messages;
  for (auto line = lines_.begin(); line != lines_.end();) readLine(line++, messages);
  dropFailedLines();
  serveDialer(wanted);
  return messages;
}

void ControlLink::readLine(std::list<Line>::iterator line, std::vector<Message>& messages) {
  for (size_t count = 0; count < kMostFramesAtOnce; count++) {
    const std::optional<LineFrame> frame = line->read();
    if (!frame) return;
    requireWellFormed(frame->number <= received_ + 1, "a gap in the numbering");
    requireWellFormed(frame->acknowledged <= answered_ + unanswered_.size(), "an answer to nothing");

    if (frame->acknowledged > answered_) {
      unanswered_.erase(unanswered_.begin(),
                        unanswered_.begin() + static_cast<ptrdiff_t>(frame->acknowledged - answered_));
      answered_ = frame->acknowledged;
      waitingSince_ = context_.pass.now();
      lines_.splice(lines_.begin(), lines_, line);
    }
    if (frame->number != 0) line->owesAcknowledgement = true;
    if (frame->number == received_ + 1) {
      messages.push_back(decodeMessage(frame->message));
      received_++;
    }
    refusedSince_.reset();
    hungUp_ = false;
    closedAt_.reset();
  }
  context_.pass.repeatWithin(0s);
}

void ControlLink::dropFailedLines() {
  if (context_.pass.now() >= nextStallCheck_) {
    nextStallCheck_ = context_.pass.now() + kStallCheckGap;
    for (Line& line : lines_) line.checkForStall();
  }
  const size_t dropped = lines_.remove_if([&](const Line& line) {
    if (line.error() == EPIPE || line.error() == ECONNRESET) hungUp_ = true;
    if (line.error() == EPIPE) closedAt_ = context_.pass.now();
    return line.error() != 0;
  });
  // The lines that remain may be just as dead.
  if (dropped > 0 && unanswered_.empty()) send(Ping{});
}

void ControlLink::serveDialer(bool wanted) {
  if (!wanted || (up() && !overdue())) {
    dialer_.reset();
    return;
  }
  if (!dialer_) {
    if (remote_.port == 0 || !context_.pass.reached(nextDial_)) return;
    std::vector<Address> addresses = addresses_;
    for (const Address& proven : provenAddresses_)
      if (std::find(addresses.begin(), addresses.end(), proven) == addresses.end()) addresses.push_back(proven);
    for (const Line& line : lines_) std::erase(addresses, line.address());
    dialer_.emplace(context_, remote_, addresses, Claim{localId_}, everUp() ? kRedialPatience : kFirstDialPatience);
  }

  std::unique_ptr<Socket> socket = dialer_->serve();
  const bool refused = std::any_of(provenAddresses_.begin(), provenAddresses_.end(),
                                   [&](const Address& address) { return dialer_->refusedAt(address); });
  if (refused && !refusedSince_) refusedSince_ = context_.pass.now();
  if (socket) {
    addLine(std::move(socket));
  } else if (dialer_->failed()) {
    dialFailure_ = dialer_->describeFailures();
  } else {
    return;
  }
  dialer_.reset();
  nextDial_ = context_.pass.now() + kDialGap;
}

bool ControlLink::overdue() const { return !unanswered_.empty() && context_.pass.now() >= waitingSince_ + kAnswerTime; }

bool ControlLink::peerIsSlow() const { return up() ? overdue() : dialer_ && dialer_->awaitsProcess(); }

bool ControlLink::closedForGood() const {
  return closedAt_ && !up() && context_.pass.reached(*closedAt_ + kCloseIsFinalAfter) && !peerIsSlow();
}

bool ControlLink::listenerGone() const {
  return refusedSince_ && context_.pass.reached(*refusedSince_ + kRefusalIsFinalAfter) &&
         !(dialer_ && dialer_->awaitsProcess());
}

}  // namespace spark
