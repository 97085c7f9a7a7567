#include "spark/failure.h"
#include "tools/command.h"

namespace spark {
namespace {

class SettingsCommand final : public Command {
 public:
  Usage usage() override { return {.name = "settings", .examples = {"spark-net settings"}}; }
  Exit run(Console& /*console*/) override { throw Failure(Failure::Kind::kUsage, "this build has no settings command"); }
};

}  // namespace

std::unique_ptr<Command> makeSettingsCommand() { return std::make_unique<SettingsCommand>(); }

}  // namespace spark
