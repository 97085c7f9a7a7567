// Dials a peer's addresses side by side, the best a moment ahead, and yields the best socket on which the peer answers.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "transport/control/greeting.h"

namespace spark::inline control {

class Dialer {
 public:
  // `addresses` are best first. An address whose host does not answer within `patience` has failed.
  Dialer(Context& context, const Identity& callee, const std::vector<Address>& addresses, const Claim& claim,
         Duration patience);

  // Returns the socket once, already claimed.
  std::unique_ptr<Socket> serve();

  bool failed() const;
  // A kernel has taken the call, but no process has answered yet.
  bool awaitsProcess() const;
  bool refusedAt(const Address& address) const;
  // "10.0.0.2 port 4000: Connection timed out; ..."
  std::string describeFailures() const;
  // Some call failed for lack of a descriptor or of memory, at either end, which says nothing about the network.
  bool metShortage() const;
  // Once for each time that the callee turned a call away: the errno that it gave, or 0.
  int takeCalleeShortage() { return std::exchange(calleeShortage_, 0); }

 private:
  struct Call {
    Address address;
    std::unique_ptr<Socket> socket;  // null between tries, and after failing
    Time answerBy;                   // for the callee's kernel
    bool authSent = false;
    RecordReader<Welcome> welcome;
    std::optional<Time> redialAt;
    int error = 0;

    bool failed() const { return !socket && !redialAt; }
  };

  void advance(Call& call);
  int greet(Call& call);
  void hangUp(Call& call, int error);

  Context& context_;
  Identity callee_;
  Claim claim_;
  Time deadline_;
  std::optional<Time> firstWelcome_;
  std::vector<Call> calls_;
  int calleeShortage_ = 0;
};

}  // namespace spark::inline control
