// What `top HOST...` shows at one moment, and whom a hung job is waiting for.
#pragma once

#include "tools/top/frame.h"
#include "topology/finding.h"

namespace spark::inline tools {

struct ClusterFrame {
  struct Host {
    Frame frame;
    uint64_t hostId = 0;  // a job under NCCL_HOSTID has another
  };

  std::vector<Host> hosts;
  std::vector<Finding> absences;  // the hosts that could not be asked

  // Null if it is on none of the hosts.
  const Host* hostOf(const PeerStatus& peer) const;
  std::string nameOf(const PeerStatus& peer) const;
  bool healthy() const;
};

struct Holdup {
  // The first that applies to any host is the one that is reported.
  enum class Reason : uint8_t {
    kStopped,  // its process does not answer
    kGone,     // it has no process that uses the plugin
    kNetwork,  // others wait for a path or an acknowledgement
    kIdle,     // it waits for nobody
    kUnseen,   // it was not named, or could not be asked
    kCircle,   // it waits too, as all do
  };

  std::string host;
  Reason reason = Reason::kCircle;
  std::vector<std::string> waiting;
  Duration longest{};
};

// A shorter wait is part of ordinary work.
inline constexpr Duration kHungAfter = 3s;

// Empty unless somebody has waited that long.
std::vector<Holdup> findHoldups(const ClusterFrame& cluster);

// Within 80 columns.
void printFrame(const Console& console, const ClusterFrame& cluster);
Json toJson(const ClusterFrame& cluster);

}  // namespace spark::inline tools
