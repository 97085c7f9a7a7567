// What each command of spark-net tells the parser about itself. Only main.cc knows the parser.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "tools/console.h"

namespace spark::inline tools {

enum class Exit : uint8_t { kHealthy = 0, kFindings = 1, kUsage = 2 };

struct Option {
  std::string name;   // "--from", or "HOST" for a positional argument
  std::string value;  // what the help calls its value, such as "FILE"; empty for a flag or a positional argument
  std::string help;
  std::variant<bool*, std::string*, uint64_t*, double*, std::vector<std::string>*> target;  // holds the default
  bool required = false;
};

struct Usage {
  std::string name;
  std::string summary;  // one line; empty hides the command from the list
  std::vector<std::string> examples;
  std::vector<Option> options;  // besides --json and --help
};

class Command {
 public:
  virtual ~Command() = default;
  // Its options point into the command.
  virtual Usage usage() = 0;
  // A Failure that it throws is printed as one line, and ends it with 2 if of kind kUsage and otherwise with 1.
  virtual Exit run(Console& console) = 0;
};

std::unique_ptr<Command> makeShowCommand();
std::unique_ptr<Command> makeSetupCommand();
std::unique_ptr<Command> makeDoctorCommand();
std::unique_ptr<Command> makeBenchCommand();
std::unique_ptr<Command> makeTuneCommand();
std::unique_ptr<Command> makeTopCommand();
std::unique_ptr<Command> makeSnapshotCommand();
std::unique_ptr<Command> makeSettingsCommand();
std::unique_ptr<Command> makeDockerArgsCommand();
std::unique_ptr<Command> makeAgentCommand();
std::unique_ptr<Command> makeRankCommand();
std::unique_ptr<Command> makeSetupHostCommand();

}  // namespace spark::inline tools
