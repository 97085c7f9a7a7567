// Why a connection ends, and the error that NCCL is given for it.
#pragma once

#include <optional>
#include <string>

#include "spark/clock.h"
#include "spark/failure.h"
#include "transport/control/liveness.h"
#include "transport/control/messages.h"

namespace spark::inline peer {

struct Ending {
  enum class Cause : uint8_t { kClosedHere, kClosedByPeer, kFailed };

  // Implicit, since most endings are failures.
  Ending(Failure why, Cause how = Cause::kFailed) : failure(std::move(why)), cause(how) {}

  Failure failure;  // for requests that are still open, and for later calls
  Cause cause;
};

// Each takes the name of the host in question.
namespace ending {

Ending closedHere();
// `told` is the peer's own reason, if it gave one.
Ending closedByPeer(const std::string& peer, const std::optional<std::string>& told);
Ending aborted(const std::string& local);
Ending listenerClosed(const std::string& local);
Ending peerGone(const std::string& peer);
Ending protocolBroken(const std::string& peer, const Failure& how);
Ending neverReached(const std::string& peer, const std::string& dialFailures);
Ending neverAnswered(const std::string& peer, Duration waited);
Ending stalled(const std::string& local, const std::string& peer, Duration waited, Liveness liveness, Verdict verdict);
// In place of the last three while `shortage` explains them.
Ending lacking(const std::string& local, const std::string& peer, const Warning& shortage);
// For a pair with no relay, where `shortage` is one possible cause and `failure` gives the other.
Failure perhapsLacking(const Failure& failure, const Warning& shortage);
Ending hopLost(const std::string& local, const std::string& peer);
Ending outOfMemoryOn(const std::string& local);

}  // namespace ending
}  // namespace spark::inline peer
