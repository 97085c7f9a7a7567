#include "spark/failure.h"
#include "tools/command.h"

namespace spark {
namespace {

class DockerArgsCommand final : public Command {
 public:
  Usage usage() override { return {.name = "docker-args", .examples = {"spark-net docker-args"}}; }
  Exit run(Console& /*console*/) override { throw Failure(Failure::Kind::kUsage, "this build has no docker-args command"); }
};

}  // namespace

std::unique_ptr<Command> makeDockerArgsCommand() { return std::make_unique<DockerArgsCommand>(); }

}  // namespace spark
