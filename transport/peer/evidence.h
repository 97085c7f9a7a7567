// What has gone wrong with one peer since the last warning, and the words for it.
#pragma once

#include <set>
#include <string>
#include <variant>
#include <vector>

#include "spark/warning.h"
#include "transport/peer/situation.h"

namespace spark::inline peer {

// What went wrong. The next warning gives these as its evidence.
namespace incident {

struct PathLost {
  TrafficClass trafficClass = 0;
  std::string evidence;
  Duration heldFor{};
};
struct NoPathAgain {};  // to a host that an earlier communicator reached
struct LinkLost {};
struct RailsRebuilt {
  std::string evidence;
};
struct PathAvoided {
  HalfKey half = 0;
  std::string evidence;
  Duration avoidedFor{};
};
struct RelayAvoided {
  std::string middles;
  std::string evidence;
  Duration avoidedFor{};
};

}  // namespace incident

using Incident = std::variant<incident::PathLost, incident::NoPathAgain, incident::LinkLost, incident::RailsRebuilt,
                              incident::PathAvoided, incident::RelayAvoided>;

class Evidence {
 public:
  bool empty() const { return entries_.empty(); }
  void add(const Incident& incident, const HostSummary& local, const std::string& peer);
  // All of it, with each fact once, and a fix only if an error in it gave one. There must be some.
  Warning take(const Situation& situation);

 private:
  struct Entry {
    Cause cause;
    std::string headline;
    std::string detail;              // may be empty
    std::set<TrafficClass> classes;  // empty if it is not about a class
  };
  struct EntryOf;

  std::vector<Entry> entries_;
  std::string fix_;
  std::set<std::string> leftOut_;
};

}  // namespace spark::inline peer
