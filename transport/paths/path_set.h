// The paths to one peer in one traffic class. The leader finds them and tells the follower; either may end one.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "transport/paths/probes.h"
#include "transport/paths/route.h"
#include "transport/paths/search.h"

namespace spark::inline paths {

class PathSet {
 public:
  enum class Role { kLeader, kFollower };

  // A way to the peer through other hosts.
  enum class Detour { kImpossible, kNotYet, kFound };

  class Observer {
   public:
    // `heldFor` is how long its halves are held back for flapping.
    virtual void pathLost(const Path& path, const std::string& evidence, Duration heldFor) = 0;
    // A route or the verdict may have changed.
    virtual void routesChanged() = 0;
    // No path has been found, so it is time to look for one.
    virtual Detour seekDetour() = 0;

   protected:
    ~Observer() = default;
  };

  PathSet(const PathScope& scope, Role role, Observer& observer);
  PathSet(const PathSet&) = delete;
  PathSet& operator=(const PathSet&) = delete;

  // These throw Failure if the peer breaks the protocol.
  void handle(const ProbeOffer& offer);
  void handle(const ProbeAnswer& answer) { probes_.handle(answer); }
  void handle(const PathEnded& ended);
  void handle(const PathSuspected& suspected);
  void handle(const PathList& list);

  // These two only once the peer has said hello. The second starts probes, at the leader.
  void serveProbes(Liveness peer);
  void search();
  // Once a tick, after the connections have noted their demand and what they heard.
  void checkAnswers(Liveness peer);
  void noteHostChanged();
  void noteHalfLost(HalfKey half, const std::string& evidence);
  void noteDetourFound();
  // It stays in use unless another address between its halves passes.
  void suspect(const Path& path);

  TrafficClass trafficClass() const { return scope_.trafficClass; }
  Verdict verdict() const { return verdict_; }
  const std::string& whyUnreachable() const { return whyUnreachable_; }
  // Best first, one at most for each pair of halves.
  const Paths& all() const { return paths_; }
  // It shares no half with an `avoided` path, unless nothing else is left.
  Route route(HalfKey preferred, const Paths& avoided = {}) const;
  // Never TCP. There may be none although there are paths, while a host's last scan is older than their probes.
  Route routeOnPaths(HalfKey preferred, const Paths& avoided = {}) const;
  // The paths that some port's route has.
  Paths inUse() const;
  std::shared_ptr<Path> find(PathId id) const;
  std::vector<FailedProbe> failedProbes() const { return search_ ? search_->failures() : std::vector<FailedProbe>{}; }

 private:
  void failWhere(const std::function<std::optional<std::string>(Path&)>& findEvidence);
  void remove(const std::shared_ptr<Path>& path, const std::optional<PathFault>& fault);
  void dropSparesSharingAHalf(const Path& failed);
  void sayNotNeeded(Path& path);

  // The leader's part.
  void admit(std::shared_ptr<Path> path);
  std::optional<Verdict> firstVerdict();
  void settle(Verdict verdict);
  void publish();

  const PathScope scope_;
  Observer& observer_;
  std::optional<Search> search_;  // only the leader has one
  Probes probes_{scope_};
  Paths paths_;
  std::optional<Time> began_;
  std::optional<Time> coveredAt_;
  std::optional<Time> exhaustedAt_;
  Verdict verdict_ = Verdict::kSearching;
  std::string whyUnreachable_;
};

}  // namespace spark::inline paths
