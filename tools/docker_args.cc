// Prints the flags of `docker run` that put the installed plugin into a container.
#include <nlohmann/json.hpp>

#include "settings/profile.h"
#include "settings/reading.h"
#include "spark/collnet_limits.h"
#include "spark/failure.h"
#include "spark/text.h"
#include "tools/command.h"
#include "tools/docker_flags.h"
#include "topology/files.h"

namespace spark::inline tools {
namespace {

// The one that a job on this host would have, or empty.
std::string profileToPassOn() {
  const Environment environment = currentEnvironment();
  const Reading reading =
      readSettings({kProfileVariable + ("=" + valueIn(environment, kProfileVariable))}, findSavedProfile(environment));
  for (const Warning& error : reading.errors) throw Failure(Failure::Kind::kSystem, error);
  return reading.settings.profile;
}

class DockerArgsCommand final : public Command {
 public:
  Usage usage() override {
    return {.name = "docker-args",
            .summary = "Print the flags of docker run that put the plugin into a container",
            .examples = {"docker run $(spark-net docker-args) --gpus all --network host --ipc host IMAGE"},
            .options = {
                {"--library", "FILE", "The library to mount (default: the one installed with this command)",
                 &flags_.library},
                {"--library-folder", "FOLDER",
                 "Where the image keeps its libraries, such as /usr/lib64 (default: as in Debian and Ubuntu)",
                 &flags_.libraryFolder},
                {"--no-devices", "", "Leave out the devices, for a host that has no RDMA device", &flags_.noDevices},
                {"--collnet", "", "Turn on the one-step all-reduce for three or more hosts", &collNet_}}};
  }

  Exit run(Console& console) override {
    std::vector<std::string> flags = flags_.words();
    // -e beats an image's own ENV, which nccl.conf would not. With NCCL_NET, a plugin that fails to load is an error.
    flags.insert(flags.end(), {"-e", "NCCL_NET_PLUGIN=spark", "-e", "NCCL_NET=spark"});
    const std::string profile = profileToPassOn();
    if (collNet_ || (!profile.empty() && parseProfile(profile).usesCollNet()))
      flags.insert(flags.end(), {"-e", format("%s=1", kCollNetVariable)});
    if (!profile.empty()) flags.insert(flags.end(), {"-e", kProfileVariable + ("=" + profile)});
    if (!flags_.noDevices && !fileExists(kRdmaDevices))
      console.err << "spark-net: this host has no " << kRdmaDevices << ", so docker will refuse these flags here; "
                  << "plug in a QSFP cable, or add --no-devices to run over TCP\n";
    if (console.json) {
      console.print({{"arguments", flags}});
    } else {
      console.out << join(flags, " ") << '\n';
    }
    return Exit::kHealthy;
  }

 private:
  DockerFlags flags_;
  bool collNet_ = false;
};

}  // namespace

std::unique_ptr<Command> makeDockerArgsCommand() { return std::make_unique<DockerArgsCommand>(); }

}  // namespace spark::inline tools
