// `settings`: the table of settings, with the values that a job started here would have.
#include <nlohmann/json.hpp>
#include <sstream>
#include <utility>

#include "settings/reading.h"
#include "settings/table.h"
#include "spark/failure.h"
#include "spark/text.h"
#include "tools/command.h"
#include "tools/host/readers.h"
#include "tools/host/snapshot_file.h"
#include "topology/warning_line.h"

namespace spark::inline tools {
namespace {

// In the order of SettingValue::Origin.
constexpr std::array kOriginNames{"default", "environment", "implied", "rejected"};

struct ListedSetting {
  const Setting& setting;
  const SettingValue& state;
  std::string file;  // the nccl.conf that sets it, or empty

  bool isFromFile() const { return state.origin == SettingValue::Origin::kEnvironment && !file.empty(); }
  std::string origin() const { return isFromFile() ? "file" : kOriginNames.at(static_cast<size_t>(state.origin)); }
};

Json settingAsJson(const ListedSetting& listed) {
  const auto orNull = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  return {{"name", listed.setting.name},
          {"value", orNull(listed.state.value)},
          {"origin", listed.origin()},
          {"file", orNull(listed.file)},
          {"default", orNull(listed.setting.defaultValue())},
          {"allowed", listed.setting.type.allowed},
          {"help", listed.setting.help}};
}

void printIndented(const Console& console, const std::string& paragraph) {
  constexpr size_t kWidth = 76;
  std::istringstream words(paragraph);
  std::string line;
  for (std::string word; words >> word; line += (line.empty() ? "" : " ") + word)
    if (line.size() + 1 + word.size() > kWidth) console.out << "    " << std::exchange(line, "") << '\n';
  console.out << "    " << line << '\n';
}

void printSetting(const Console& console, const ListedSetting& listed) {
  using Origin = SettingValue::Origin;
  const Origin origin = listed.state.origin;
  const std::string place = listed.file.empty() ? "the environment" : listed.file;
  const std::string from = origin == Origin::kEnvironment ? "from " + place
                           : origin == Origin::kRejected  ? "the value in " + place + " was rejected"
                           : origin == Origin::kImplied   ? "implied by another variable"
                                                          : "default";
  const Colour colour = origin == Origin::kRejected  ? Colour::kBad
                        : origin == Origin::kDefault ? Colour::kPlain
                                                     : Colour::kAdvice;
  console.out << console.paint(Colour::kBold, listed.setting.name)
              << (listed.state.value.empty() ? " unset" : "=" + printable(listed.state.value)) << "  "
              << console.paint(colour, "(" + from + ")") << '\n';
  printIndented(console, listed.setting.help + " Allowed: " + listed.setting.type.allowed + ".");
}

class SettingsCommand final : public Command {
 public:
  Usage usage() override {
    return {
        .name = "settings",
        .summary = "List each setting with its value, origin and meaning",
        .examples = {"spark-net settings", "NCCL_SPARK_CHANNELS=16 spark-net settings --json"},
        .options = {
            {.name = "--from", .value = "FILE", .help = "List the settings of a snapshot instead", .target = &path_}}};
  }

  Exit run(Console& console) override {
    const Examination examined = path_.empty()
                                     ? Examination{.variables = readVariables(currentEnvironment(), "", homeFolder())}
                                     : loadSnapshot(path_);
    if (!examined.variables)
      throw Failure(Failure::Kind::kUsage, path_ + " has no \"variables\", so there are no settings to list");
    const Reading reading = examined.reading();
    const std::vector<Setting> table = settingsTable();
    std::vector<std::string> errors, warnings;
    for (const Warning& error : reading.errors) errors.push_back(lineOf(error));
    for (const std::vector<Warning>* some : {&reading.ignored, &reading.warnings})
      for (const Warning& warning : *some) warnings.push_back(lineOf(warning));

    Json settings = Json::array();
    for (size_t row = 0; row < table.size(); ++row) {
      const NcclVariable* variable = examined.variable(table[row].name);
      const ListedSetting listed{table[row], reading.values[row], variable ? variable->file : ""};
      settings.push_back(settingAsJson(listed));
      if (!console.json) printSetting(console, listed);
    }
    if (console.json) {
      console.print({{"settings", settings}, {"errors", errors}, {"warnings", warnings}});
    } else {
      if (!reading.errors.empty() || !warnings.empty()) console.out << '\n';
      for (const std::string& line : errors) console.out << console.paint(Colour::kBad, line) << '\n';
      for (const std::string& line : warnings) console.out << console.paint(Colour::kAdvice, line) << '\n';
    }
    return reading.errors.empty() ? Exit::kHealthy : Exit::kFindings;
  }

 private:
  std::string path_;
};

}  // namespace

std::unique_ptr<Command> makeSettingsCommand() { return std::make_unique<SettingsCommand>(); }

}  // namespace spark::inline tools
