// `snapshot`: saves what `doctor` reads.
#include <nlohmann/json.hpp>

#include "spark/text.h"
#include "tools/command.h"
#include "tools/host/snapshot_file.h"

namespace spark::inline tools {
namespace {

class SnapshotCommand final : public Command {
 public:
  Usage usage() override {
    return {.name = "snapshot",
            .summary = "Save this host's state as JSON, for a bug report or for doctor --from",
            .examples = {"spark-net snapshot spark-a.json", "ssh spark-b spark-net snapshot > spark-b.json"},
            .options = {{.name = "FILE", .help = "Where to write it (default: standard output)", .target = &path_}}};
  }

  Exit run(Console& console) override {
    const Examination examination = examineThisHost();
    if (path_.empty() || path_ == "-") {
      console.out << snapshotText(examination);
      return Exit::kHealthy;
    }
    saveSnapshot(examination, path_);
    if (console.json) {
      console.print({{"file", path_}});
    } else {
      console.err << printable("Wrote " + path_ + ". It holds this host's name, addresses and NCCL settings.") << '\n';
    }
    return Exit::kHealthy;
  }

 private:
  std::string path_;
};

}  // namespace

std::unique_ptr<Command> makeSnapshotCommand() { return std::make_unique<SnapshotCommand>(); }

}  // namespace spark::inline tools
