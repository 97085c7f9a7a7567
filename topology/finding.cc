#include "topology/finding.h"

#include <algorithm>

namespace spark::inline topology {

std::vector<std::string> Finding::hosts() const {
  std::vector<std::string> names;
  for (const Subject& subject : subjects)
    if (std::ranges::count(names, subject.host) == 0) names.push_back(subject.host);
  return names;
}

void Finding::addHost(const std::string& host) {
  if (std::ranges::count(subjects, host, &Subject::host) == 0) subjects.push_back({host});
}

std::string Finding::wholeRemedy() const {
  return remedyOnSwitch.empty() ? remedy : remedy + "; if there is a switch, " + remedyOnSwitch;
}

Warning Finding::warning() const { return {cause, cost.empty() ? evidence : evidence + "; " + cost, wholeRemedy()}; }

}  // namespace spark::inline topology
