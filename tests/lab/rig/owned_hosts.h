// Each guest as its owner has it after unboxing: a user with a password, ssh, sudo, netplan, and no spark-net.
#pragma once

#include <string>
#include <vector>

#include "tests/lab/rig/lab.h"

namespace spark::lab {

class OwnedHosts {
 public:
  // Where a guest's own root is, as the guest's agent sees it.
  static constexpr const char* kRoot = "/run/owned";
  static constexpr const char* kPassword = "pässword of the lab";

  // For the guests of the lab's layout. The first has these files in the user's home folder.
  OwnedHosts(Lab& lab, const std::vector<std::string>& files);

  // Shell commands that run another one there. The user's is a real login.
  static std::string asRoot(const std::string& command);
  static std::string asOwner(const Guest& guest, const std::string& command);

 private:
  std::vector<Job> servers_;
};

}  // namespace spark::lab
