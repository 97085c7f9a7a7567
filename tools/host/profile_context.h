// What a profile records of the place where it was measured, and the finding for one that was measured elsewhere.
#pragma once

#include "settings/profile.h"
#include "tools/diagnosis.h"

namespace spark::inline tools {

// In place of the ports of hosts that differ, since no host can tell which it was.
inline constexpr const char* kUnlikePorts = "mixed";

// "2x200G"
std::string portsUpText(const Examination& host);
// Empty if it has none, or a damaged one.
std::optional<Profile> profileOf(const Examination& host);
// `then` and `now` complete "it was measured ..., but ...".
Finding staleProfile(const Profile& profile, const std::string& then, const std::string& now);

}  // namespace spark::inline tools
