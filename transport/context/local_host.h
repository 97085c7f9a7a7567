// This host as the engine knows it: its snapshot, its open halves and their events.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "transport/context/event_loop.h"
#include "transport/context/platform.h"
#include "transport/verbs/registry.h"

namespace spark::inline context {

class LocalHost {
 public:
  struct Changes {
    std::vector<std::pair<HalfKey, std::string>> lostHalves;  // with the evidence
    bool queueFaulted = false;
    bool armedQueueWoke = false;
    bool snapshotChanged = false;
    std::optional<Failure> scanFailure;  // the last good snapshot stays in force
  };

  // Throws Failure.
  LocalHost(const Platform& platform, const Settings& settings, EventLoop& loop);

  const HostSnapshot& snapshot() const { return snapshot_; }
  const HostSummary& summary() const { return summary_; }
  const std::shared_ptr<Registry>& registry() const { return registry_; }
  bool loopbackOnly() const;

  // Throws Failure if the half is not open.
  std::shared_ptr<OpenHalf> half(HalfKey key) const;
  // Whether the half still has this GID at this index. If not, QPs that use the index are dead.
  bool holds(HalfKey key, const Gid& gid, uint32_t index) const;
  // Counts snapshots begun, and gives the count of the one in force: a fact learnt later than it began is not in it.
  uint64_t scansBegun() const { return scansBegun_; }
  uint64_t scanInForce() const { return scanInForce_; }

  // Reads every event, and looks at the host again when one calls for it. `wanting` says that some peer has fewer
  // paths than it might, so that changes which raise no event are worth looking for. It adds to `changes`.
  void serve(bool wanting, Changes& changes);
  // For a change that raises no event.
  void scanSoon() { scanAt(loop_.now()); }
  // For a path that is silent. Linux raises the event for a lost carrier up to a second late, but a scan sees the loss.
  void lookForLostLink();

 private:
  struct Slot {
    HalfKey key = 0;
    std::shared_ptr<OpenHalf> half;
    std::optional<Failure> failure;  // why it did not open
  };
  struct Scan {
    HostSnapshot snapshot;  // the last one, until `run` replaces it
    std::vector<Slot> slots;
    bool whole = true;  // no half is described as the last snapshot had it

    void run(Host& host, Verbs* verbs);
    void keepUnseenHalves(const HostSnapshot& last);
    void openHalves(Verbs& verbs);
  };

  void readEvents(OpenHalf& half, Changes& changes);
  void readChannel(const std::shared_ptr<OpenHalf>& half, Changes& changes);
  void scanAt(Time time) { nextScan_ = std::min(nextScan_, time); }
  void startScan();
  void finishScan(Changes& changes);
  bool adopt(Scan scan);
  bool showsUnannouncedLoss(const HostSnapshot& next) const;
  bool missesHalves() const;

  const Platform& platform_;
  const Settings& settings_;
  EventLoop& loop_;
  HostSnapshot snapshot_;
  HostSummary summary_;
  std::vector<Slot> slots_;                                          // a half keeps its slot when it vanishes
  std::array<std::weak_ptr<OpenHalf>, kMaxHalves> channelsWatched_;  // by slot
  std::shared_ptr<Registry> registry_;

  Time nextScan_ = Time::max();
  Time lastScan_{};
  Time settlingUntil_{};  // a device that has just returned may still be renamed
  Time nextLook_{};
  std::set<HalfKey> announcedDown_;
  Time awaitsEventUntil_{};  // a link that returns before its loss is announced raises no event at all
  uint64_t scansBegun_ = 0;
  uint64_t scanInForce_ = 0;
  std::shared_ptr<Scan> scan_;
  std::shared_ptr<Job> scanJob_;
};

}  // namespace spark::inline context
