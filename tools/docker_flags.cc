#include "tools/docker_flags.h"

#include <sys/utsname.h>

#include <filesystem>

#include "spark/failure.h"
#include "spark/text.h"
#include "tools/host/plugin_choice.h"
#include "topology/files.h"
#include "transport/os/cpu_latency.h"

namespace spark::inline tools {
namespace {

// Docker takes only absolute paths.
std::string resolveLibrary(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error))
    throw Failure(Failure::Kind::kUsage, format("%s is not a file; give the path of %s", path.c_str(), kPluginFile));
  return std::filesystem::canonical(path);
}

// The line is split by a shell, often passed on to another over ssh, and --mount splits its value at commas.
void requirePlainPath(const std::string& path, Failure::Kind kind, const char* remedy) {
  constexpr std::string_view kPlain = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789/._-+@";
  if (path.find_first_not_of(kPlain) == std::string::npos) return;
  throw Failure(kind, format("'%s' cannot be given to docker unquoted; %s with only letters, digits and / . _ - + @",
                             path.c_str(), remedy));
}

}  // namespace

std::string multiarchFolder() {
  utsname system{};
  uname(&system);
  return format("lib/%s-linux-gnu", system.machine);
}

// Beside the command in a build folder; elsewhere under the prefix that they share.
std::string findOwnLibrary() {
  const std::filesystem::path command = std::filesystem::read_symlink("/proc/self/exe");
  const std::filesystem::path prefix = command.parent_path().parent_path();
  std::vector<std::string> tried;
  for (const auto& folder : {command.parent_path(), prefix / multiarchFolder(), prefix / "lib", prefix / "lib64"}) {
    if (fileExists(folder / kPluginFile)) return folder / kPluginFile;
    tried.push_back(folder);
  }
  throw Failure(Failure::Kind::kSystem, format("there is no %s in %s; install spark-net again, with its library",
                                               kPluginFile, join(tried, ", ").c_str()));
}

// Launchers pass --network, --ipc and --gpus themselves, and docker refuses a second --network.
std::vector<std::string> DockerFlags::words() const {
  if (!libraryFolder.starts_with('/'))
    throw Failure(Failure::Kind::kUsage, "--library-folder must be an absolute path, such as /usr/lib64");
  requirePlainPath(libraryFolder, Failure::Kind::kUsage, "choose a folder");

  std::vector<std::string> flags;
  const auto mount = [&](const std::string& source, const std::string& target) {
    requirePlainPath(source, Failure::Kind::kSystem, "install the .deb, or move spark-net to a path");
    flags.insert(flags.end(),
                 {"--mount", format("type=bind,source=%s,target=%s,readonly", source.c_str(), target.c_str())});
  };
  mount(resolveLibrary(library.empty() ? findOwnLibrary() : library),
        std::filesystem::path(libraryFolder) / kPluginFile);
  mount(std::filesystem::read_symlink("/proc/self/exe"), kCommandInContainer);
  if (!noDevices) flags.insert(flags.end(), {"--device", kRdmaDevices});
  if (!noDevices && fileExists(kCpuLatencyDevice)) flags.insert(flags.end(), {"--device", kCpuLatencyDevice});
  flags.insert(flags.end(), {"--ulimit", "memlock=-1"});
  return flags;
}

}  // namespace spark::inline tools
