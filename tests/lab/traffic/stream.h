// One end of one connection, carrying numbered messages whose every byte is checked.
//
// Messages flow in rounds. A sender ends a round with a window of empty messages, which use up the receives already
// posted, so that between rounds no request is open and the plugin gets no calls, as in an idle job.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <vector>

#include "tests/contract/net_driver.h"

namespace spark::lab {

using TimePoint = std::chrono::steady_clock::time_point;

struct Shape {
  size_t window = 8;
  size_t messageBytes = 128 << 10;
};

// What a program's receiving streams have seen.
struct Arrivals {
  uint64_t bytes = 0;
  TimePoint last;
  std::chrono::duration<double> longestStall{};
};

class Stream {
 public:
  enum class Role { kSender, kReceiver };

  // Takes over the comm. Both ends give the same number.
  Stream(contract::NetDriver& net, Role role, void* comm, uint64_t number, const Shape& shape);
  Stream(const Stream&) = delete;
  ~Stream();

  void startRound();
  void endRound();  // only a sender's end has the say
  bool resting() const { return posted_ == roundEnd_ && open_.empty(); }

  // True if a message was finished. Throws on an error or a wrong byte.
  bool advance(Arrivals& arrivals);

 private:
  static constexpr uint64_t kNever = UINT64_MAX;

  uint64_t* slot(uint64_t message) { return &buffer_[message % shape_.window * words_]; }
  uint64_t word(uint64_t message, size_t index) const;
  void* post();
  void check(uint64_t message, size_t bytes);

  contract::NetDriver& net_;
  const Role role_;
  void* const comm_;
  const uint64_t number_;
  const Shape shape_;
  const size_t words_;  // in a message
  std::vector<uint64_t> buffer_;
  void* const memory_;
  std::deque<void*> open_;
  uint64_t posted_ = 0;
  uint64_t filled_ = 0;
  uint64_t roundEnd_ = 0;  // the first message that is not in this round
  TimePoint lastArrival_;
};

}  // namespace spark::lab
