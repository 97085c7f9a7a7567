// The interfaces on which a job's ranks find each other, before and beside the plugin.
#pragma once

#include "tools/host/examination.h"

namespace spark::inline tools {

// What one program would pick. Each has a variable of its own for that.
struct BootstrapChoice {
  const char* program = "";
  const char* variable = "";
  bool chosenByUser = false;
  std::string interface;  // empty if it would find none
  Address address;

  // Loopback, or a bridge for containers.
  bool staysOnHost() const;
};

// NCCL's comes first. A program whose choice cannot be told from the examination is left out.
std::vector<BootstrapChoice> bootstrapChoices(const Examination& host);

// It is the half's own interface, or a VLAN or macvlan on that.
bool isOnHalf(const Interface& interface, const HalfInfo& half);
bool isOnAHalf(const Interface& interface, const HostSnapshot& host);
// The likeliest way to other hosts that does not need a QSFP cable; or empty.
std::string managementInterface(const Examination& host);

}  // namespace spark::inline tools
