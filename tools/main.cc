// Parses the command line, runs one command, and turns its end into an exit status.
#include <unistd.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <nlohmann/json.hpp>

#include "spark/edit_distance.h"
#include "spark/failure.h"
#include "spark/text.h"
#include "spark/version.h"
#include "tools/command.h"

namespace spark::inline tools {
namespace {

constexpr const char* kJsonHelp = "Print JSON instead of text";

std::string exampleText(const std::vector<std::string>& examples) {
  return std::string(examples.size() > 1 ? "Examples" : "Example") + ":\n  " + join(examples, "\n  ");
}

// An unsigned target would take -1 for its largest value.
std::string refuseNegative(const std::string& text) {
  return text.find('-') == text.find_first_not_of(' ') && !text.empty() ? "it cannot be negative" : "";
}

void addOption(CLI::App& parser, const Option& option) {
  const auto add = [&]<class Value>(Value* target) {
    if constexpr (std::is_same_v<Value, bool>) {
      return parser.add_flag(option.name, *target, option.help);
    } else {
      CLI::Option* added = parser.add_option(option.name, *target, option.help)->type_name(option.value);
      if (std::is_arithmetic_v<Value>) added->check(refuseNegative);
      return added;
    }
  };
  std::visit(add, option.target)->required(option.required);
}

Exit complain(const Console& console, const std::string& text, Exit status) {
  console.err << "spark-net: " << printable(text) << '\n';
  if (console.json) console.print({{"error", text}});
  return status;
}

// People type these as commands. The parser takes its words last first.
std::vector<std::string> wordsToParse(int count, char** arguments) {
  std::vector<std::string> words(arguments + 1, arguments + count);
  if (!words.empty() && (words[0] == "help" || words[0] == "version")) {
    words.push_back("--" + words[0]);
    words.erase(words.begin());
  }
  return {words.rbegin(), words.rend()};
}

void requireKnownCommand(const std::vector<std::string>& words, const std::vector<std::string>& listed,
                         const std::vector<std::string>& hidden) {
  constexpr size_t kLongestShown = 40;
  const auto typed =
      std::find_if(words.rbegin(), words.rend(), [](const std::string& word) { return !word.starts_with('-'); });
  if (typed == words.rend() || std::ranges::count(listed, *typed) + std::ranges::count(hidden, *typed) != 0) return;
  const std::string shown = typed->substr(0, kLongestShown);
  const auto distance = [&](const std::string& name) {
    return name.starts_with(shown) ? 0 : editDistance(shown, name);
  };
  const std::string nearest = std::ranges::min(listed, {}, distance);
  throw Failure(Failure::Kind::kUsage,
                "\"" + shown + "\" is not a command. " +
                    (2 * distance(nearest) <= nearest.size() + 1 ? "Did you mean spark-net " + nearest + "?"
                                                                 : "See spark-net --help"));
}

Exit parseAndRun(Console& console, int count, char** arguments) {
  // The first is what runs when none is named.
  const std::array commands{makeShowCommand(),       makeSetupCommand(), makeDoctorCommand(),   makeBenchCommand(),
                            makeTuneCommand(),       makeTopCommand(),   makeSnapshotCommand(), makeSettingsCommand(),
                            makeDockerArgsCommand(), makeAgentCommand(), makeRankCommand(),     makeSetupHostCommand()};
  CLI::App parser("Shows and checks the network that NCCL_NET_PLUGIN=spark uses. With no command it shows this host.",
                  "spark-net");
  parser.set_version_flag("--version", std::string("spark-net ") + spark::versionText(), "Print the version and exit");
  parser.add_flag("--json", console.json, kJsonHelp);
  parser.require_subcommand(0, 1);

  Command* chosen = commands.front().get();
  std::vector<std::string> listed{"help", "version"}, hidden;
  for (const std::unique_ptr<Command>& command : commands) {
    const Usage usage = command->usage();
    (usage.summary.empty() ? hidden : listed).push_back(usage.name);
    CLI::App& own = *parser.add_subcommand(usage.name, usage.summary);
    own.group(usage.summary.empty() ? "" : "Commands")->footer(exampleText(usage.examples));
    own.callback([&] { chosen = command.get(); });
    for (const Option& option : usage.options) addOption(own, option);
    own.add_flag_callback(
        "--json", [&] { console.json = true; }, kJsonHelp);
  }
  parser.footer(exampleText({"spark-net doctor spark-b"}) +
                "\n\nThe exit status is 0 when healthy, 1 if there is a problem, and 2 for wrong usage.");

  std::vector<std::string> words = wordsToParse(count, arguments);
  console.json = std::ranges::count(words, "--json") != 0;
  requireKnownCommand(words, listed, hidden);
  try {
    parser.parse(words);
  } catch (const CLI::Success& done) {
    parser.exit(done, console.out, console.err);
    return Exit::kHealthy;
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> named = parser.get_subcommands();
    return complain(console,
                    format("%s. See spark-net %s--help", error.what(),
                           named.empty() ? "" : (named.front()->get_name() + " ").c_str()),
                    Exit::kUsage);
  }
  const Exit status = chosen->run(console);
  if (!console.out.flush()) throw Failure(Failure::Kind::kSystem, "cannot write the output: " + errorText(errno));
  return status;
}

// An exception would not do: the JSON library needs memory to free a document, and aborts without it.
// It comes before the other constructors, because they allocate. glibc gives it the arguments of main.
[[gnu::constructor(101)]] void exitWhenOutOfMemory(int count, char** arguments) {
  static const bool kJson = std::find(arguments, arguments + count, std::string_view("--json")) != arguments + count;
  std::set_new_handler([] {
    constexpr const char* kText =
        "there is not enough memory, perhaps because a snapshot is large. Free some, or raise ulimit -v";
    std::fprintf(stderr, "spark-net: %s\n", kText);
    if (kJson) dprintf(STDOUT_FILENO, "{\"error\": \"%s\"}\n", kText);
    _exit(static_cast<int>(Exit::kFindings));
  });
}

Exit runCommandLine(int count, char** arguments) {
  Console console = standardConsole();
  try {
    return parseAndRun(console, count, arguments);
  } catch (const Failure& failure) {
    return complain(console, failure.what(), failure.kind() == Failure::Kind::kUsage ? Exit::kUsage : Exit::kFindings);
  } catch (const std::exception& error) {
    return complain(console, error.what(), Exit::kFindings);
  }
}

}  // namespace
}  // namespace spark::inline tools

int main(int count, char** arguments) { return static_cast<int>(spark::runCommandLine(count, arguments)); }
