#include "spark/failure.h"
#include "tools/command.h"

namespace spark {
namespace {

class TopCommand final : public Command {
 public:
  Usage usage() override { return {.name = "top", .examples = {"spark-net top"}}; }
  Exit run(Console& /*console*/) override { throw Failure(Failure::Kind::kUsage, "this build has no top command"); }
};

}  // namespace

std::unique_ptr<Command> makeTopCommand() { return std::make_unique<TopCommand>(); }

}  // namespace spark
