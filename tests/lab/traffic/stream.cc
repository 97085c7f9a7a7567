#include "tests/lab/traffic/stream.h"

#include <algorithm>
#include <cstdio>

#include "spark/text.h"

namespace spark::lab {

Stream::Stream(contract::NetDriver& net, Role role, void* comm, uint64_t number, const Shape& shape)
    : net_(net),
      role_(role),
      comm_(comm),
      number_(number),
      shape_(shape),
      words_(shape.messageBytes / sizeof(uint64_t)),
      buffer_(shape.window * words_),
      memory_(net.regMr(comm, buffer_.data(), shape.window * shape.messageBytes)) {}

// A close that fails ends the program, which fails the test.
Stream::~Stream() {
  net_.deregMr(comm_, memory_);
  role_ == Role::kSender ? net_.closeSend(comm_) : net_.closeRecv(comm_);
}

void Stream::startRound() {
  roundEnd_ = kNever;
  lastArrival_ = std::chrono::steady_clock::now();
}

void Stream::endRound() {
  if (role_ == Role::kSender && roundEnd_ == kNever) roundEnd_ = posted_ + shape_.window;
}

// No two words of a run are alike, so one that is stale or misplaced cannot pass.
uint64_t Stream::word(uint64_t message, size_t index) const {
  constexpr uint64_t kOddMixer = 0x9e3779b97f4a7c15;
  return ((number_ << 48) + message * words_ + index + 1) * kOddMixer;
}

void* Stream::post() {
  uint64_t* const data = slot(posted_);
  if (role_ == Role::kReceiver) return net_.irecv(comm_, data, shape_.messageBytes, memory_);
  if (roundEnd_ != kNever) return net_.isend(comm_, data, 0, memory_);
  if (filled_ <= posted_) {
    for (size_t index = 0; index < words_; ++index) data[index] = word(posted_, index);
    filled_ = posted_ + 1;
  }
  return net_.isend(comm_, data, shape_.messageBytes, memory_);
}

void Stream::check(uint64_t message, size_t bytes) {
  if (bytes == 0 && roundEnd_ == kNever) roundEnd_ = message + shape_.window;
  if (bytes != (roundEnd_ == kNever ? shape_.messageBytes : 0))
    throw std::runtime_error(format("message %lu of connection %lu has %zu bytes", message, number_, bytes));
  const uint64_t* const data = slot(message);
  for (size_t index = 0; index < bytes / sizeof(uint64_t); ++index)
    if (data[index] != word(message, index))
      throw std::runtime_error(format("word %zu of message %lu of connection %lu is wrong", index, message, number_));
}

bool Stream::advance(Arrivals& arrivals) {
  while (open_.size() < shape_.window && posted_ < roundEnd_) {
    void* const request = post();
    if (request == nullptr) break;
    open_.push_back(request);
    ++posted_;
  }
  if (open_.empty()) return false;

  const std::optional<size_t> bytes = net_.test(open_.front());
  if (role_ == Role::kReceiver) {
    const TimePoint now = std::chrono::steady_clock::now();
    arrivals.longestStall = std::max<std::chrono::duration<double>>(arrivals.longestStall, now - lastArrival_);
    if (bytes) {
      check(posted_ - open_.size(), *bytes);
      arrivals.bytes += *bytes;
      arrivals.last = lastArrival_ = now;
    }
  }
  if (bytes) open_.pop_front();
  return bytes.has_value();
}

}  // namespace spark::lab
