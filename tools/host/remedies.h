// Turns changes into commands that a user can paste. They act at once, and then make the change outlive a reboot by
// whatever means the host has: netplan, NetworkManager, or else a udev rule.
#pragma once

#include "tools/host/examination.h"
#include "topology/change.h"

namespace spark::inline tools {

struct Step {
  std::string host;
  std::string command;           // one line
  Place leaving = Place::kHost;  // the kind of container outside which it must run

  bool outside() const { return leaving != Place::kHost; }
  // "on spark-1"
  std::string where() const;
  bool operator==(const Step&) const = default;
};

// In an order that works. A change gives none if a name in it is not one that could be real.
std::vector<Step> commandsFor(const Examination& host, std::vector<change::Any> changes);

// Letters, digits and ._- alone, and not an option.
bool isPlainName(const std::string& name);
// Giving netplan or NetworkManager a new profile for the interface would take it from whatever else gave it an address.
bool hasAddressFromElsewhere(const Examination& host, const std::string& interface);

// A file that makes a change last. `setup` writes the same ones.
struct LastingFile {
  std::string path;
  std::vector<std::string> lines;
};
LastingFile memlockFile();
LastingFile cpuLatencyFile(const std::string& group);

}  // namespace spark::inline tools
