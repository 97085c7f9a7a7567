// The steps by which either end of a connection closes or fails. docs/dev/architecture.md draws them.
#pragma once

#include <cstdint>

namespace spark::inline peer {

class ClosingProtocol {
 public:
  enum class State : uint8_t {
    kOpen,
    kDraining,
    kDrainingAfterPeer,
    // Fenced QPs stay until the peer has fenced its own, since a packet for a reused number would reach a stranger.
    kLingering,
    kClosed,
  };
  enum class Event : uint8_t {
    kEndedHere,
    kEndedByPeer,  // it has closed its end, or is gone
    kDrained,      // or the caller cannot wait for that
    kLingerOver,
  };
  enum class Action : uint8_t {
    kNothing,
    kFence,
    kFinishAndExplain,  // fail what is still open, and tell the peer why
    kFinish,            // the same for a peer that knows why
  };

  State state() const { return state_; }
  bool draining() const { return state_ == State::kDraining || state_ == State::kDrainingAfterPeer; }

  Action on(Event event);

 private:
  State state_ = State::kOpen;
};

}  // namespace spark::inline peer
