#include "spark/failure.h"
#include "tools/command.h"

namespace spark {
namespace {

class SnapshotCommand final : public Command {
 public:
  Usage usage() override { return {.name = "snapshot", .examples = {"spark-net snapshot"}}; }
  Exit run(Console& /*console*/) override { throw Failure(Failure::Kind::kUsage, "this build has no snapshot command"); }
};

}  // namespace

std::unique_ptr<Command> makeSnapshotCommand() { return std::make_unique<SnapshotCommand>(); }

}  // namespace spark
