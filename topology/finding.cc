#include "topology/finding.h"

#include <algorithm>

#include "spark/text.h"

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

std::string Finding::line(const std::string& host) const {
  std::string text = host.empty() ? evidence : "on " + host + ", " + evidence;
  if (!cost.empty()) text += "; " + cost;
  if (!remedy.empty()) text += ". Remedy: " + wholeRemedy();
  return printable(text);
}

}  // namespace spark::inline topology
