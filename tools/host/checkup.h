// One host's diagnosis while it is being made. Each file named check_*.cc adds a group of checks.
#pragma once

#include "settings/reading.h"
#include "tools/diagnosis.h"
#include "tools/host/examination.h"
#include "tools/host/plugin_choice.h"

namespace spark::inline tools {

inline constexpr const char* kNotInSnapshot = "the snapshot does not have it";

class Checkup {
 public:
  explicit Checkup(const Examination& examination);

  // As in a Diagnosis. The findings and their changes are taken to be about this host.
  void report(const std::string& check, std::vector<Finding> findings);
  void skip(const std::string& check, const std::string& why);

  // Jobs often run in containers, with libraries and limits of their own. What is wrong with those of a shell fails
  // only if there is a sign that jobs start from it.
  bool jobsStartHere() const { return !choice.library.empty() || choice.demanded; }
  // Adds where a variable is set, if that is known: "NCCL_NET=IB (in /etc/nccl.conf)".
  std::string describeVariable(const std::string& name) const;

  // Whether a finding about it would only repeat that of a line of nccl.conf which NCCL misreads.
  bool misread(const std::string& name) const;

  const Examination& examined;
  const Environment environment;
  const Reading reading;
  const PluginChoice choice;
  Diagnosis diagnosis;
};

bool isMisread(const NcclVariable& variable);

void checkPorts(Checkup& checkup);
// For a host with a port that is up.
void checkAddresses(Checkup& checkup);
void checkBootstrap(Checkup& checkup);
void checkNccl(Checkup& checkup);
void checkProfile(Checkup& checkup);
void checkSystem(Checkup& checkup);

}  // namespace spark::inline tools
