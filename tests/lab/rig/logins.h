// A real sshd in each guest, and a key with which every guest reaches every other by its name.
#pragma once

#include <string>
#include <vector>

#include "tests/lab/rig/lab.h"

namespace spark::lab {

class Logins {
 public:
  // For the guests of the lab's layout. A login has the variables of `environment`, whose values hold no quotes.
  Logins(Lab& lab, const Environment& environment);

  // The shell command, to be run where a login lands. There the guest has a small /etc of its own, to which it can
  // write, and does not look like a container even if the lab's host is one.
  static std::string asUser(const std::string& command);

 private:
  std::vector<Job> servers_;
};

}  // namespace spark::lab
