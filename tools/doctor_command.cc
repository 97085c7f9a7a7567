#include "spark/failure.h"
#include "tools/command.h"

namespace spark {
namespace {

class DoctorCommand final : public Command {
 public:
  Usage usage() override { return {.name = "doctor", .examples = {"spark-net doctor"}}; }
  Exit run(Console& /*console*/) override { throw Failure(Failure::Kind::kUsage, "this build has no doctor command"); }
};

}  // namespace

std::unique_ptr<Command> makeDoctorCommand() { return std::make_unique<DoctorCommand>(); }

}  // namespace spark
