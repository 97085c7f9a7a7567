// The process's one TCP listener. It admits callers that hold the token and tells others nothing.
#pragma once

#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "transport/control/greeting.h"

namespace spark::inline control {

class TcpListener {
 public:
  static constexpr size_t kMaxHalfOpen = 128;  // of callers yet to show the token; the oldest gives way
  static constexpr size_t kMaxUnclaimed = 1024;
  static constexpr Duration kHandshakeTime = 5s;

  struct Admitted {
    Claim claim;
    std::unique_ptr<Socket> socket;
  };

  // Throws Failure.
  explicit TcpListener(Context& context);

  uint16_t port() const { return server_->port(); }
  std::vector<Admitted> serve();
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

  void acceptCallers();
  void noteTurnedAway(int shortage);
  // Removes it from the strangers once it is welcomed or turned away.
  void awaitAuth(std::list<Caller>::iterator stranger);

  Context& context_;
  std::unique_ptr<ServerSocket> server_;
  std::list<Caller> strangers_;
  std::list<Caller> welcomed_;
  std::optional<TurningAway> turningAway_;
};

}  // namespace spark::inline control
