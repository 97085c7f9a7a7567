// How agents are started on other hosts, and what it means when that fails.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "spark/clock.h"
#include "tools/diagnosis.h"

namespace spark::cluster {

inline constexpr size_t kMaxHosts = 32;  // with this one

struct Access {
  std::string ssh = "ssh";
  std::string remotePath;
  double timeout = 20;
  // The bytes of a build to run from a temporary folder, for hosts that may have none. They go first on ssh's input.
  struct {
    std::string command;
    std::string library;
  } carried;

  std::vector<Option> options();
  // Throws Failure of kind kUsage.
  void check() const;

  // Whether the name is plainly this host's, so that no login is needed to find out.
  bool namesThisHost(const std::string& host) const;
  // The words to run. `ownPath` is where this program is, and so where the other host's copy probably is.
  std::vector<std::string> command(const std::string& host, const std::string& ownPath) const;
};

// The value of an option in seconds. Throws Failure of kind kUsage if it is out of range.
Duration checkedSeconds(const char* option, double seconds, double least, double most);

// Throws Failure of kind kUsage for too many hosts, one named twice, or a name that ssh might take for something else.
void checkHostNames(const std::vector<std::string>& hosts);

// For an ssh that ended with `status` before an agent spoke, or has no status because it still hangs.
Finding explainFailedStart(const std::string& host, std::optional<int> status, const std::string& lastWords);

}  // namespace spark::cluster
