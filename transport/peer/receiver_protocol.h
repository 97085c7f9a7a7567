// The receiver's steps in replacing a connection's rails. docs/dev/architecture.md draws them.
#pragma once

#include <cstdint>

namespace spark::inline peer {

class ReceiverProtocol {
 public:
  enum class State : uint8_t { kIdle, kBuilding, kAnswered, kDraining, kStopped };
  enum class Event : uint8_t {
    kSetupDone,
    kSetupFailed,
    kDrained,
    kStopped,
    // From the sender.
    kOffer,
    kCancel,
    kSwitch,
  };
  enum class Action : uint8_t {
    kNothing,
    kBuild,
    kAnswer,
    kDecline,  // discard the new rails, and say why
    kDiscard,
    kFence,   // the old rails
    kResume,  // give the account, and go on with the new rails
    kReject,  // the peer has broken the protocol
  };

  State state() const { return state_; }
  // Of the last offer.
  uint32_t epoch() const { return epoch_; }

  Action on(Event event);
  // For a message.
  Action on(Event event, uint32_t epoch);

 private:
  State state_ = State::kIdle;
  uint32_t epoch_ = 0;
};

}  // namespace spark::inline peer
