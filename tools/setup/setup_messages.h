// What `setup` says to its agents. An agent passes each order that needs root on to a process under sudo.
#pragma once

#include <string>
#include <vector>

#include "spark/address.h"
#include "spark/clock.h"

namespace spark::cluster {

// It brings the interface up too.
struct InterfaceChange {
  std::string name;
  std::string address;  // to add, with its prefix length; or empty
  uint32_t mtu = 0;     // or 0 to keep it
};

struct HostPlan {
  std::string command;  // where this build is to be installed, as is the next
  std::string library;
  std::vector<InterfaceChange> interfaces;
  bool liftMemlock = false;
  bool cpuLatency = false;
};

struct SetupOrder {
  enum class Step : uint8_t {
    kInspect,    // needs no root, and changes nothing
    kCheckRoot,  // changes nothing
    kApply,      // its network changes are on trial, as are those of the next
    kUndoNetwork,
    kConfirm,  // keeps what is on trial
    kRollBack,
    kUndoFiles,
  };

  Step step = Step::kInspect;
  HostPlan plan;
  Duration confirmWithin{};
  uint32_t group = 0;               // the user's, which the agent fills in
  std::vector<uint32_t> processes;  // whose memlock limit is lifted at once
  std::vector<uint8_t> password;    // for sudo; bytes, since text would be made printable
};

struct SetupReport {
  std::string refusalOfSudo;              // if it is not empty, nothing was done
  std::vector<std::string> filesToWrite;  // for the plan
  std::vector<std::string> filesWritten;  // by earlier runs, as is the next but one
  std::vector<std::string> filesLeft;     // by kUndoFiles, because something else has changed them since
  std::vector<std::string> interfaces;
  bool trialOpen = false;
  std::vector<Address> loginAddresses;  // both ends of the ssh session that the agent is in
};

}  // namespace spark::cluster
