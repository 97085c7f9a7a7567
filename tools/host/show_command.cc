#include "spark/failure.h"
#include "tools/command.h"

namespace spark {
namespace {

class ShowCommand final : public Command {
 public:
  Usage usage() override { return {.name = "show", .examples = {"spark-net show"}}; }
  Exit run(Console& /*console*/) override { throw Failure(Failure::Kind::kUsage, "this build has no show command"); }
};

}  // namespace

std::unique_ptr<Command> makeShowCommand() { return std::make_unique<ShowCommand>(); }

}  // namespace spark
