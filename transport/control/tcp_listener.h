// The process's one TCP listener. It admits callers that hold the token and tells others nothing.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>

#include "transport/control/greeting.h"

namespace spark::inline control {

class TcpListener {
 public:
  static constexpr size_t kMaxHalfOpen = 128;  // of callers yet to show the token; the oldest gives way
  static constexpr size_t kMaxUnclaimed = 1024;
  static constexpr Duration kHandshakeTime = 5s;

  using Admit = std::function<void(const Claim& claim, std::unique_ptr<Socket> socket)>;

  // Throws Failure.
  TcpListener(Context& context, Admit admit);

  uint16_t port() const { return server_->port(); }
  void serve();
  // Whoever was hung up on for lack of memory calls again, and is then told why.
  void noteOutOfMemory();
  // Set once callers have been turned away, and none admitted, for as long as one keeps trying.
  std::optional<Failure> lastingShortage() const;

 private:
  struct Caller {
    std::unique_ptr<Socket> socket;
    Time deadline;
    int shortage = 0;
    RecordReader<AuthRecord> auth;
    RecordReader<Claim> claim;
  };

  struct TurningAway {
    Failure why;
    Time since;
    Time last;
  };

  void admitCallers();
  void acceptCallers();
  void noteTurnedAway(int shortage);
  // Removes it from the strangers once it is welcomed or turned away.
  void awaitAuth(std::list<Caller>::iterator stranger);

  Context& context_;
  const Admit admit_;
  std::unique_ptr<ServerSocket> server_;
  std::list<Caller> spare_;  // room for the next caller, since one that is taken and dropped cannot be told why
  std::list<Caller> strangers_;
  std::list<Caller> welcomed_;
  std::optional<TurningAway> turningAway_;
  Time outOfMemoryUntil_{};
};

}  // namespace spark::inline control
