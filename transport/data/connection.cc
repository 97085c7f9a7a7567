#include "transport/data/connection.h"

#include <algorithm>
#include <bit>
#include <mutex>
#include <utility>

#include "spark/text.h"
#include "topology/wording.h"
#include "transport/verbs/registry.h"

namespace spark::inline data {
namespace {

using State = Request::State;
using Awaits = OpenRequest::Awaits;

[[noreturn, gnu::cold, gnu::noinline]] void misuse(const char* text) { throw Failure(Failure::Kind::kUsage, text); }
[[noreturn, gnu::cold, gnu::noinline]] void report(const Failure& failure) { throw Failure(failure); }

}  // namespace

Request* postSend(Connection& connection, const void* data, size_t bytes, const Registration* registration) {
  return connection.send(data, bytes, registration);
}

Request* postReceive(Connection& connection, void* data, size_t bytes, const Registration* registration) {
  return connection.receive(data, bytes, registration);
}

void awaitOnly(Connection& connection, uint64_t messages) { connection.awaitOnly(messages); }

[[gnu::flatten]] bool testRequest(Request& request, size_t& bytes) { return request.connection->test(request, bytes); }

Connection::Connection(Direction direction, Alarm& alarm, std::string sender, std::string receiver)
    : direction_(direction), alarm_(alarm), sender_(std::move(sender)), receiver_(std::move(receiver)) {
  for (Request& request : requests_) request.connection = this;
}

inline void Connection::checkBuffer(Direction direction, const void* data, size_t bytes,
                                    const Registration* registration) const {
  if (direction != direction_) misuse("a connection was used in the wrong direction");
  if (bytes == 0) return;
  if (registration == nullptr || !registration->covers(data, bytes) ||
      registration->writable() != (direction == Direction::kReceive))
    misuse(
        "a buffer lies outside the memory registered for it. Fix: register all of it on the connection that uses it");
}

inline bool Connection::post(Request& request) {
  const Rails::Posting posting = rails_->post(request);
  if (posting == Rails::Posting::kTooLarge) refuse(request);
  return posting == Rails::Posting::kPosted;
}

Request* Connection::send(const void* data, size_t bytes, const Registration* registration) {
  if (bytes > kMaxMessageBytes) misuse("a message is larger than the limit of 1 GiB. Fix: send it in parts");
  checkBuffer(Direction::kSend, data, bytes, registration);
  if (!lock_.try_lock()) return nullptr;
  const std::lock_guard guard(lock_, std::adopt_lock);

  Request& request = requests_[next_];
  if (request.state == State::kFree && rails_ != nullptr && (unposted_ == next_ || postBacklog())) {
    request.data = const_cast<std::byte*>(static_cast<const std::byte*>(data));
    request.registration = registration;
    request.number = next_;
    request.bytes = static_cast<uint32_t>(bytes);
    request.state = State::kOpen;
    if (post(request)) {
      unposted_ = ++next_;
      return &request;
    }
    request.state = State::kFree;
  }
  if (failure_) report(*failure_);
  turnedAway_ = true;
  return nullptr;
}

Request* Connection::receive(void* data, size_t bytes, const Registration* registration) {
  checkBuffer(Direction::kReceive, data, bytes, registration);
  if (!lock_.try_lock()) return nullptr;
  const std::lock_guard guard(lock_, std::adopt_lock);
  if (failure_) report(*failure_);

  Request& request = requests_[next_];
  if (request.state != State::kFree) return nullptr;
  request = {.connection = this,
             .data = static_cast<std::byte*>(data),
             .registration = registration,
             .number = next_++,
             .room = static_cast<uint32_t>(std::min(bytes, kMaxMessageBytes)),
             .state = State::kOpen};
  if (rails_ != nullptr) postBacklog();
  return &request;
}

bool Connection::test(Request& request, size_t& bytes) {
  if (!lock_.try_lock()) return false;
  const std::lock_guard guard(lock_, std::adopt_lock);

  if (request.state == State::kOpen && rails_ != nullptr) {
    rails_->poll(request);
    if (unposted_ != next_) postBacklog();
  } else if (request.state == State::kFree && !failure_) {
    misuse("a request was tested after it had finished");
  }
  if (request.state == State::kComplete) {
    request.state = State::kFree;
    bytes = request.bytes;
    return true;
  }
  if (failure_) report(*failure_);
  return false;
}

[[gnu::noinline]] bool Connection::postBacklog() {
  for (; unposted_ != next_; unposted_++) {
    // A message that was delivered on earlier rails is not open, and must not be sent again.
    Request* request = requests_.open(unposted_);
    if (request != nullptr && !post(*request)) return false;
  }
  return true;
}

void Connection::refuse(const Request& request) {
  failure_.emplace(Failure::Kind::kUsage,
                   Warning(Cause::kSizeMismatch,
                           format("%s tried to send %u bytes to %s, whose receive has room for %u", sender_.c_str(),
                                  request.bytes, receiver_.c_str(), request.room),
                           kSizeMismatchFix));
  rails_ = nullptr;
  alarm_.raise();
}

Connection::Sample Connection::sample(bool evenIfIdle) {
  const std::lock_guard guard(lock_);
  const bool idle = next_ == idleAt_ && !turnedAway_;
  Sample sample{.messages = next_, .delivered = next_};
  if (rails_ != nullptr) {
    if (!idle || evenIfIdle) rails_->inspect();
    sample.heard = rails_->heard();
    sample.fault = rails_->fault();
    postBacklog();
  }
  if (std::exchange(turnedAway_, false)) sample.waiting = {.sending = true, .message = next_, .awaits = Awaits::kGrant};
  if (const Request* oldest = idle ? nullptr : oldestOpen()) {
    sample.delivered = oldest->number;
    if (oldest->number < awaited_.load(std::memory_order_relaxed)) sample.waiting = describe(*oldest);
  } else {
    idleAt_ = next_;
  }
  sample.failure = failure_;
  return sample;
}

// What came before the arming raises no event, so it is taken in here.
void Connection::arm() {
  const std::lock_guard guard(lock_);
  if (rails_ == nullptr) return;
  rails_->arm();
  rails_->inspect();
}

const Request* Connection::oldestOpen() {
  for (uint64_t number = next_ - std::min<uint64_t>(next_, kMaxRequests); number < next_; number++)
    if (const Request* request = requests_.open(number)) return request;
  return nullptr;
}

OpenRequest Connection::describe(const Request& open) const {
  if (direction_ == Direction::kReceive)
    return {false, open.number, open.room, {}, open.striped ? Awaits::kOtherStripe : Awaits::kMessage};
  return {true, open.number, open.bytes, {}, open.number < unposted_ ? Awaits::kAcknowledgement : Awaits::kGrant};
}

bool Connection::hasOpenRequest() {
  const std::lock_guard guard(lock_);
  return oldestOpen() != nullptr;
}

std::optional<Failure> Connection::failure() {
  const std::lock_guard guard(lock_);
  return failure_;
}

std::array<uint64_t, kMaxRails> Connection::takeCarried(Rails& rails) {
  const std::lock_guard guard(lock_);
  return rails.takeCarried();
}

bool Connection::uses(const Registration* registration) {
  const std::lock_guard guard(lock_);
  return std::any_of(requests_.begin(), requests_.end(), [&](const Request& request) {
    return request.state != State::kFree && request.registration == registration;
  });
}

void Connection::suspend() {
  const std::lock_guard guard(lock_);
  rails_ = nullptr;
}

bool Connection::drain(Rails& fenced) {
  const std::lock_guard guard(lock_);
  return fenced.drain();
}

Delivered Connection::delivered() {
  const std::lock_guard guard(lock_);
  const Request* oldest = oldestOpen();
  Delivered delivered{.below = oldest != nullptr ? oldest->number : next_};
  for (uint64_t number = delivered.below; number < next_; number++)
    if (requests_.open(number) == nullptr) delivered.later |= 1U << (number - delivered.below);
  return delivered;
}

void Connection::complete(const Delivered& delivered) {
  const std::lock_guard guard(lock_);
  for (Request& request : requests_)
    if (request.state == State::kOpen && delivered.has(request.number)) request.state = State::kComplete;
}

void Connection::reopenUndelivered(const Delivered& delivered) {
  const std::lock_guard guard(lock_);
  if (delivered.below > next_ || static_cast<uint64_t>(std::bit_width(delivered.later)) > next_ - delivered.below)
    throw Failure(Failure::Kind::kRemote, receiver_ + " reported the arrival of a message that was never sent");
  for (Request& request : requests_)
    if (request.state == State::kComplete && !delivered.has(request.number)) request.state = State::kOpen;

  // The buffer of a send reported done may have been refilled, so sending it again could deliver the wrong data.
  for (uint64_t number = delivered.below; number < next_; number++)
    if (!delivered.has(number) && requests_.open(number) == nullptr)
      throw Failure(
          Failure::Kind::kRemote,
          Warning(
              Cause::kMessageLost,
              format("a device of %s acknowledged a message from %s and then lost it, so the job cannot go on safely",
                     receiver_.c_str(), sender_.c_str()),
              "look in the kernel log of " + receiver_ + " for a device fault"));
}

size_t Connection::resume(Rails& rails) {
  const std::lock_guard guard(lock_);
  if (failure_) return 0;
  rails.attach(requests_, alarm_);
  rails_ = &rails;
  unposted_ = next_;
  size_t reopened = 0;
  for (Request& request : requests_) {
    if (request.state != State::kOpen) continue;
    reopened++;
    unposted_ = std::min(unposted_, request.number);
    idleAt_ = unposted_;
    request.awaitedRails = 0;
    request.striped = false;
    if (direction_ == Direction::kReceive) request.bytes = 0;
  }
  postBacklog();
  return reopened;
}

void Connection::fail(const Failure& failure) {
  const std::lock_guard guard(lock_);
  rails_ = nullptr;
  if (!failure_) failure_ = failure;
}

}  // namespace spark::inline data
