// Something that is wrong with a host, a path or a cluster.
#pragma once

#include <string>
#include <vector>

#include "spark/warning.h"
#include "topology/cause.h"
#include "topology/change.h"

namespace spark::inline topology {

struct Subject {
  std::string host;
  std::string half;  // as halfName gives it; empty for the whole host

  bool operator==(const Subject&) const = default;
};

struct Finding {
  Cause cause{};
  std::vector<Subject> subjects;
  // That of one host's finding does not name the host, so that it reads the same on every host that has it.
  std::string evidence;
  std::string cost;  // may be empty
  std::string remedy;
  std::string remedyOnSwitch;   // what to do as well, or first, if there is a switch
  std::vector<Change> changes;  // none where no command can fix it
  Severity severity = factsOf(cause).severity;

  const char* id() const { return factsOf(cause).id; }
  bool serious() const { return severity == Severity::kProblem; }
  // Each once, in the order of the subjects.
  std::vector<std::string> hosts() const;
  void addHost(const std::string& host);
  std::string wholeRemedy() const;
  Warning warning() const;
};

}  // namespace spark::inline topology
