// What the tests of the judges share. Each has a recorded survey that must name its cause and no other.
#pragma once

#include <sstream>

#include "tests/tools/cluster/recorded.h"
#include "tools/cluster/cluster_doctor.h"
#include "tools/cluster/drawing.h"

namespace spark::cluster {

inline Names causesOf(const Diagnosis& diagnosis) {
  Names causes;
  for (const Finding& finding : diagnosis.findings) causes.emplace_back(finding.id());
  return causes;
}

inline Names causesOf(const Survey& survey) { return causesOf(judgeSurvey(survey)); }

inline Finding only(const Survey& survey, const std::string& cause) {
  const Diagnosis diagnosis = judgeSurvey(survey);
  EXPECT_EQ(causesOf(diagnosis), Names{cause});
  return diagnosis.findings.empty() ? Finding{} : diagnosis.findings[0];
}

inline std::string drawn(const Survey& survey) {
  std::ostringstream text;
  printSurvey({.out = text, .err = text}, survey);
  return text.str();
}

inline Recorded twoCables() { return std::move(Recorded::pair().wire({{0, 1}, {1, 1}})); }

inline Recorded oneSubnet() {
  Recorded cluster(2);
  for (Node& node : cluster.nodes) node.oneSubnet();
  cluster.wires = {{{0, 0}, {1, 0}}};
  return cluster;
}

}  // namespace spark::cluster
