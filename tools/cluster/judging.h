// From a survey to a diagnosis.
#pragma once

#include "tools/cluster/cabling.h"

namespace spark::cluster {

// Each host's own findings, and those of the three below and of judgeSpeeds, less any that another explains.
Diagnosis judgeSurvey(const Survey& survey);

// Releases and settings that must be the same everywhere.
Diagnosis judgeAgreement(const std::vector<Examination>& hosts);
// Where the cables lead, and who reaches whom.
Diagnosis judgeCabling(const Survey& survey, const Cabling& cabling);
// The halves, addresses and MTU of each link.
Diagnosis judgeLinks(const Survey& survey, const Cabling& cabling);

// Empty if each path's two ends have the same RDMA MTU.
std::vector<Diagnosed> findUnequalMtus(const Survey& survey, const std::vector<Link>& links);

// Whether the two have different IP addresses in one subnet, other than link-local ones.
bool shareASubnet(const HalfSummary& one, const HalfSummary& other);
bool shareASubnet(const Survey& survey, PortId one, PortId other);

// Adds the findings under the name of their check, or else that the check was fine.
void report(Diagnosis& diagnosis, const std::string& check, std::vector<Diagnosed> findings);

}  // namespace spark::cluster
