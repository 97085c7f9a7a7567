// Which processes of the job have paths to which. NCCL introduces a process only to those that it sends to, so they
// introduce each other, probe, and pass on what they find. None of it begins until some pair has no path.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "transport/peer/peer.h"
#include "transport/relay/hop.h"
#include "transport/relay/ways.h"

namespace spark::inline relay {

class Mesh {
 public:
  // `meet` finds the peer or adds it, and gives null if there are too many.
  Mesh(Context& context, std::map<ProcessId, Peer>& peers, std::function<Peer*(ProcessId)> meet)
      : context_(context), peers_(peers), meet_(std::move(meet)) {}

  void seek(TrafficClass trafficClass);
  void handle(ProcessId from, const Advert& advert);
  void serve();
  // Has the next `serve` tell every peer all that is known. A peer ignores what it has heard before.
  void advertiseAgain();

  bool justBegan(TrafficClass trafficClass) const;
  bool mayHaveMiddle() const { return mostPeers_ > 1; }
  Via wayTo(ProcessId peer, TrafficClass trafficClass, size_t turn, const std::set<ProcessId>& avoided) const;
  void checkOn(const Via& via);
  std::string nameOf(ProcessId id) const;
  // The one after this process on the pipe's route. Throws Failure if no path leads there.
  Hop openNextHop(TrafficClass trafficClass, const Pipe& pipe);

 private:
  // A process that has sent an advert in any class.
  struct Member {
    enum class State { kAbsent, kAnswering, kInDoubt, kSilent };

    Advert latest;
    State state = State::kAbsent;
    Time since{};
    std::optional<Time> dialAt;  // while it is absent

    bool mayRelay() const { return state == State::kAnswering || state == State::kInDoubt; }
  };
  // What is known of one traffic class.
  struct Area {
    std::map<ProcessId, Advert> adverts;  // ours too
    std::set<ProcessId> told;             // peers that have been sent them all
    std::optional<Time> quietUntil;       // while it has just begun
    bool changed = false;
  };

  Peer* livePeer(ProcessId id) const;
  void watch(ProcessId id, Member& member);
  void setState(Member& member, Member::State state);
  bool isListed(ProcessId id) const;
  void forgetTheLongAbsent();
  void forget(ProcessId id);
  void advertise(TrafficClass trafficClass, Area& area);
  void tellNewPeers(Area& area);
  void flood(const Area& area, const Advert& advert, ProcessId from);

  Context& context_;
  std::map<ProcessId, Peer>& peers_;
  std::function<Peer*(ProcessId)> meet_;
  std::map<ProcessId, Member> members_;
  std::map<TrafficClass, Area> areas_;
  size_t mostPeers_ = 0;  // at any one time
};

}  // namespace spark::inline relay
