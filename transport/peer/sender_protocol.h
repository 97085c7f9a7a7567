// The sender's steps in replacing a connection's rails. docs/dev/architecture.md draws them.
#pragma once

#include <cstdint>

namespace spark::inline peer {

class SenderProtocol {
 public:
  enum class State : uint8_t { kIdle, kBuilding, kOffered, kOnTrial, kSwitching, kStopped };
  enum class Event : uint8_t {
    kRailsWanted,
    kSetupDone,  // the new rails are built, or have passed their trial
    kAbandoned,  // they have failed, or their route is no longer the best
    kStopped,
    // From the receiver.
    kAnswer,
    kDeclined,
    kResume,
  };
  enum class Action : uint8_t {
    kNothing,
    kBuild,
    kOffer,
    kStartTrial,
    kSwitch,   // fence the old rails, then say so
    kResume,   // take the receiver's account, and go on with the new rails
    kDiscard,  // the new rails, of which the receiver holds no part
    kCancel,   // discard them, and have the receiver do so
    kReject,   // the peer has broken the protocol
  };

  State state() const { return state_; }
  // Of the rails being prepared, or the last that were.
  uint32_t epoch() const { return epoch_; }

  Action on(Event event);
  // For a message. One about an offer that was cancelled may still arrive.
  Action on(Event event, uint32_t epoch);

 private:
  State state_ = State::kIdle;
  uint32_t epoch_ = 0;
};

}  // namespace spark::inline peer
