// What `doctor` concludes, about one host or several, and how that is printed.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tools/command.h"
#include "tools/host/remedies.h"
#include "topology/finding.h"

namespace spark::inline tools {

struct Unchecked {
  std::string check;
  std::string host;
  std::string why;
};

struct Diagnosis {
  std::vector<Finding> findings;
  std::vector<Unchecked> unchecked;
  std::vector<std::string> fine;  // the checks that ran and found nothing
  // By name. The commands for a change depend on what its host has.
  std::map<std::string, std::shared_ptr<const Examination>> hosts;

  // Records what a check found, which makes it fine if that is nothing.
  void report(const std::string& check, const std::vector<Finding>& found);
  // A check stays fine only if it is so in both, unless only one of them has it. What reads alike is kept once.
  void merge(const Diagnosis& other);

  bool has(Cause cause) const;
  std::vector<Step> stepsFor(const Finding& finding) const;
  Exit exit() const;
};

Diagnosis diagnoseHost(const Examination& examination);

// An object with "healthy", "findings", "not_checked" and "fine", to which a command may add.
Json toJson(const Diagnosis& diagnosis);
// The findings, what was not checked, and a last line with the verdict.
void printDiagnosis(const Console& console, const Diagnosis& diagnosis);

}  // namespace spark::inline tools
