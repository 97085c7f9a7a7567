// From a survey to a diagnosis.
#pragma once

#include "tools/cluster/cabling.h"

namespace spark::cluster {

// Each host's own findings, and those of the four below and of judgeSpeeds, less any that another explains.
Diagnosis judgeSurvey(const Survey& survey);

// Releases and settings that must be the same everywhere.
Diagnosis judgeAgreement(const std::vector<Examination>& hosts);
// Where the cables lead, and who reaches whom.
Diagnosis judgeCabling(const Survey& survey, const Cabling& cabling);
// The halves, addresses and MTU of each link.
Diagnosis judgeLinks(const Survey& survey, const Cabling& cabling);

// Whether each host reaches the addresses on which the others' ranks would wait for it.
Diagnosis judgeBootstrap(const Survey& survey);

// What the plugin would say of these links under that cause, as one finding; or nothing.
std::vector<Finding> findOnLinks(const Survey& survey, const std::vector<Link>& links, Cause cause);

// Whether the two have different IP addresses in one subnet, other than link-local ones.
bool shareASubnet(const HalfSummary& one, const HalfSummary& other);
bool shareASubnet(const Survey& survey, PortId one, PortId other);

}  // namespace spark::cluster
