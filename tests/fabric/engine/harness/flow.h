// One connection, driven at both ends as NCCL's proxy would, with every byte checked.
#pragma once

#include <deque>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tests/fabric/engine/harness/rank.h"

namespace spark::fabric {

struct Load {
  uint64_t messages = std::numeric_limits<uint64_t>::max();
  size_t bytes = 128 << 10;
  bool varySizes = false;  // from nothing up to `bytes`
  size_t window = 8;
  Duration pause{};  // of the sender, after each window of messages
  Duration slowestPoll = 2ms;
  ConnectOptions options;
};

class Flow {
 public:
  // One end, and what has happened to it.
  struct Side {
    Rank& rank;
    Connection* connection = nullptr;
    uint64_t posted = 0;
    uint64_t finished = 0;
    std::string error;
    std::optional<Cause> cause;  // of the error
    Time errorAt{};
    bool closed = false;
    Time closedAt{};
    bool idle = false;  // while set, it makes no calls

   private:
    friend class Flow;
    explicit Side(Rank& of) : rank(of) {}

    Registration* registration = nullptr;
    std::vector<uint64_t> arena;
    std::deque<Request*> open;
    Duration gap{};
  };

  // It begins at once, and runs as the world does.
  Flow(World& world, Rank& from, Rank& to, const Load& load = {});
  Flow(const Flow&) = delete;
  ~Flow();

  bool connected() const { return sender.connection != nullptr && receiver.connection != nullptr; }
  bool finished(const Side& side) const { return side.connection != nullptr && side.finished == load_.messages; }
  bool finished() const { return finished(sender) && finished(receiver); }
  bool failed() const { return !sender.error.empty() || !receiver.error.empty(); }
  RouteInfo route() const { return sender.rank.route(sender.connection); }
  // Ends after the receives that are posted already.
  void finish() { load_.messages = std::min(load_.messages, receiver.posted); }
  // As NCCL does, also with requests live. With `keepRegistered` another connection still holds the memory.
  void close(Side& side, bool keepRegistered = false);

  // The longest wait between two messages since the last call, counting the one under way.
  Duration takeLongestStall();
  // For World::onWrite.
  void observe(const PlacedWrite& write);
  // What went wrong with the data; empty if nothing did.
  const std::string& corruption() const { return corruption_; }

  Side sender, receiver;
  bool hold = false;  // while set, both ends connect but post nothing

 private:
  using Step = bool (Flow::*)();
  void schedule(Side& side, Step step);
  bool stepSender();
  bool stepReceiver();
  void prepare(Side& side);
  void finishReceive(size_t bytes);

  size_t slots() const { return 2 * load_.window; }
  uint64_t* slot(Side& side, uint64_t message) const { return &side.arena[message % slots() * slotWords_]; }
  size_t sizeOf(uint64_t message) const;
  uint64_t firstWord(uint64_t message) const;
  void corrupt(const std::string& what);

  World& world_;
  Load load_;
  uint64_t salt_;
  size_t slotWords_;
  HandleBytes handle_{};
  ListenerId listener_ = 0;
  bool filled_ = false;
  Time resumeAt_{};
  Time lastArrival_;
  Duration longestStall_{};
  std::string corruption_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();  // events outlive the flow
};

}  // namespace spark::fabric
