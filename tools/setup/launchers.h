// The line with which each launcher starts a job on the plugin. docs/launchers.md has the whole recipes.
#pragma once

#include "tools/cluster/survey.h"

namespace spark::setup {

struct LauncherLine {
  std::string launcher;
  std::string command;
  std::string note;  // or empty
};

// Throws Failure of kind kUsage for a name that is neither a launcher's nor empty.
void checkLauncher(const std::string& name);

// With no name, for those that this user has, or else for Docker and a shell.
std::vector<LauncherLine> launcherLines(const std::string& name, const cluster::Survey& survey);

// A value of NCCL_SOCKET_IFNAME that picks the management interface on every host; or empty.
std::string managementInterfaces(const cluster::Survey& survey);

}  // namespace spark::setup
