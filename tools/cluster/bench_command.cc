#include "spark/failure.h"
#include "tools/command.h"

namespace spark {
namespace {

class BenchCommand final : public Command {
 public:
  Usage usage() override { return {.name = "bench", .examples = {"spark-net bench"}}; }
  Exit run(Console& /*console*/) override { throw Failure(Failure::Kind::kUsage, "this build has no bench command"); }
};

}  // namespace

std::unique_ptr<Command> makeBenchCommand() { return std::make_unique<BenchCommand>(); }

}  // namespace spark
