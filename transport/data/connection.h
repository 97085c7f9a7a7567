// One NCCL send or receive comm: its requests, which outlive any set of rails.
#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "spark/failure.h"
#include "transport/data/connection_lock.h"
#include "transport/data/delivered.h"
#include "transport/data/rails.h"
#include "transport/status.h"

namespace spark::inline data {

class Connection {
 public:
  enum class Direction : uint8_t { kSend, kReceive };

  struct Sample {
    // The oldest open request, or else a send turned away since the last sample. It has no age.
    std::optional<OpenRequest> waiting;
    uint64_t messages = 0;   // accepted so far
    uint64_t delivered = 0;  // those before the oldest open request
    std::array<uint64_t, kMaxRails> heard{};
    std::optional<RailFault> fault;
    std::optional<Failure> failure;
  };

  Connection(Direction direction, Alarm& alarm, std::string sender, std::string receiver);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  Direction direction() const { return direction_; }

  // The data path.

  Request* send(const void* data, size_t bytes, const Registration* registration);
  Request* receive(void* data, size_t bytes, const Registration* registration);
  bool test(Request& request, size_t& bytes);
  void awaitOnly(uint64_t messages) { awaited_.store(messages, std::memory_order_relaxed); }

  // The service thread.

  // Also makes progress, for a caller that makes none.
  Sample sample(bool evenIfIdle);
  void arm();
  bool uses(const Registration* registration);
  bool hasOpenRequest();
  std::optional<Failure> failure();
  std::array<uint64_t, kMaxRails> takeCarried(Rails& rails);

  // Takes the rails from the data path, so that they can be fenced.
  void suspend();
  bool drain(Rails& fenced);
  // The receiver's account. It is final once the rails are drained.
  Delivered delivered();
  // The sender completes what was delivered.
  void complete(const Delivered& delivered);
  // It then reopens the rest, to be sent again. Throws Failure if one of those was reported done.
  void reopenUndelivered(const Delivered& delivered);
  // Grants or sends every open request again, on these rails, and returns how many there are.
  size_t resume(Rails& rails);
  // Requests that are complete stay so; all others fail, as do later ones.
  void fail(const Failure& failure);

 private:
  void checkBuffer(Direction direction, const void* data, size_t bytes, const Registration* registration) const;
  const Request* oldestOpen();
  OpenRequest describe(const Request& open) const;
  bool postBacklog();
  bool post(Request& request);
  [[gnu::cold]] void refuse(const Request& request);

  ConnectionLock lock_;
  const Direction direction_;
  bool turnedAway_ = false;
  Rails* rails_ = nullptr;
  uint64_t next_ = 0;      // the number of the next message
  uint64_t unposted_ = 0;  // open messages from this one on have not been given to the rails
  uint64_t idleAt_ = 0;    // `next_` when a sample last found no request open
  std::optional<Failure> failure_;
  Requests requests_;

  std::atomic<uint64_t> awaited_ = UINT64_MAX;
  Alarm& alarm_;
  const std::string sender_;
  const std::string receiver_;
};

}  // namespace spark::inline data
