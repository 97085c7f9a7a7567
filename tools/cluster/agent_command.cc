#include "spark/failure.h"
#include "tools/command.h"

namespace spark {
namespace {

class AgentCommand final : public Command {
 public:
  Usage usage() override { return {.name = "agent", .examples = {"spark-net agent"}}; }
  Exit run(Console& /*console*/) override { throw Failure(Failure::Kind::kUsage, "this build has no agent command"); }
};

}  // namespace

std::unique_ptr<Command> makeAgentCommand() { return std::make_unique<AgentCommand>(); }

}  // namespace spark
