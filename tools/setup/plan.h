// Which of `doctor`'s changes `setup` makes. It is a pure function of a survey.
#pragma once

#include "tools/cluster/survey.h"
#include "tools/setup/setup_messages.h"

namespace spark::setup {

struct Plan {
  std::vector<Change> changes;
  std::vector<std::string> leftAlone;  // each a sentence with the reason

  cluster::HostPlan of(const std::string& host) const;
};

// `logins` are the addresses at both ends of every ssh session that it depends on.
Plan makePlan(const cluster::Survey& survey, const Diagnosis& diagnosis, const std::vector<Address>& logins);

// Why a change to the interface could lock its user out; or empty.
std::string whyProtected(const Examination& host, const std::string& interface, const std::vector<Address>& logins);

// "set the MTU of enp1s0f0np0 to 9000". Empty for a change that `setup` does not make.
std::string describeChange(const change::Any& what);

}  // namespace spark::setup
