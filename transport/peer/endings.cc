#include "transport/peer/endings.h"

#include <algorithm>

#include "spark/shortage.h"
#include "topology/warning_line.h"
#include "topology/wording.h"
#include "transport/context/event_loop.h"

namespace spark::inline peer::ending {
namespace {

Failure remote(const Warning& warning) { return {Failure::Kind::kRemote, warning}; }

// `host` is the one whose process has left, which may be this one: its peer is told the same words.
Failure leftEarly(const std::string& host, const std::string& problem) {
  return remote({Cause::kPeerGone, problem, "look in the log of the rank on " + host + " for the cause"});
}

// In the same words on both hosts.
std::string between(const std::string& local, const std::string& peer) {
  const auto [first, second] = std::minmax(local, peer);
  return "between " + first + " and " + second;
}

}  // namespace

Ending closedHere() { return {Failure(Failure::Kind::kUsage, "the connection is closed"), Ending::Cause::kClosedHere}; }

Ending closedByPeer(const std::string& peer, const std::optional<std::string>& told) {
  if (told) return remote(parseWarning(*told, Cause::kPeerFailed));
  return {leftEarly(peer, peer + " closed a connection that was still in use"), Ending::Cause::kClosedByPeer};
}

Ending aborted(const std::string& local) { return leftEarly(local, local + " aborted while transfers were under way"); }

Ending listenerClosed(const std::string& local) {
  return leftEarly(local, local + " is no longer waiting for this connection");
}

Ending peerGone(const std::string& peer) {
  return leftEarly(peer, "the process on " + peer + " has died or exited, or has ended its last communicator");
}

Ending protocolBroken(const std::string& peer, const Failure& how) {
  return remote({Cause::kPeerFailed, "the control link to " + peer + " failed: " + how.warning().problem,
                 "install the same release of spark-net on every host"});
}

Ending neverReached(const std::string& peer, const std::string& dialFailures) {
  return Failure(
      Failure::Kind::kSystem,
      Warning(
          Cause::kControlLinkBlocked, "cannot reach " + peer + " on any address (" + dialFailures + ")",
          "check that its process is running, and let the firewall on both hosts pass TCP between them, on any port"));
}

Ending neverAnswered(const std::string& peer, Duration waited) {
  return remote({Cause::kPeerSilent, "the process on " + peer + " has not answered for " + inSeconds(waited),
                 "check that it is not stopped, and has not run out of files (ulimit -n) or memory (ulimit -v)"});
}

Ending stalled(const std::string& local, const std::string& peer, Duration waited, Liveness liveness, Verdict verdict) {
  std::string problem = "there has been no path " + between(local, peer) + " for " + inSeconds(waited);
  std::string fix = kCheckTheCable;
  if (verdict == Verdict::kRelayed) fix = "check the cables between them, and that the ranks which relayed still run";
  if (liveness != Liveness::kUp && liveness != Liveness::kSlow) {
    problem += ". " + peer + " answers on none of its addresses: it may have frozen or lost power";
    fix = "check that " + peer + " is on and connected";
  }
  return remote({Cause::kRecoveryTimedOut, problem, fix + ". NCCL_SPARK_RECOVERY_TIMEOUT sets how long to wait"});
}

Ending lacking(const std::string& local, const std::string& peer, const Warning& shortage) {
  return Failure(Failure::Kind::kShortage, shortage.after("cannot make a connection " + between(local, peer) + ": "));
}

Failure perhapsLacking(const Failure& failure, const Warning& shortage) {
  const Warning& other = failure.warning();
  return {failure.kind(), Warning(shortage.cause, shortage.problem + ", which may be why " + other.problem,
                                  shortage.fix + ". If that does not help, " + other.fix)};
}

Ending hopLost(const std::string& local, const std::string& peer) {
  return remote({Cause::kAllPathsLost, "there is no path " + between(local, peer), kNoFix});
}

Ending outOfMemoryOn(const std::string& local) {
  return Failure(Failure::Kind::kShortage, outOfMemory().warning().onHost(local), ENOMEM);
}

}  // namespace spark::inline peer::ending
