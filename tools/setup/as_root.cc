// Both sides of sudo: the agent that asks, and the hidden command that obeys one order as root.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <sstream>
#include <thread>

#include "spark/text.h"
#include "tools/cluster/agent_pool.h"
#include "tools/setup/host_setup.h"

namespace spark::setup {
namespace {

using cluster::SetupOrder;
using cluster::SetupReport;

constexpr Duration kProgramTime = 60s;
constexpr Duration kWatchGap = 250ms;

void runProgram(const std::vector<std::string>& words) {
  cluster::Child child(words);
  child.closeInput();
  const std::optional<int> status = child.awaitStatus(kProgramTime);
  if (status != 0)
    throw Failure(Failure::Kind::kSystem,
                  "`" + join(words, " ") + (status ? "` failed (" + child.lastWords() + ")" : "` did not end in time"));
}

// Against another run, and the watchdog.
OwnedDescriptor lockHost() {
  OwnedDescriptor file(open("/run/spark-net-setup.lock", O_CREAT | O_RDWR | O_CLOEXEC, 0600));
  for (const Time deadline = SteadyClock().now() + kProgramTime; flock(file.get(), LOCK_EX | LOCK_NB) != 0;) {
    if (errno != EWOULDBLOCK || SteadyClock().now() > deadline)
      throw Failure(Failure::Kind::kSystem, "cannot lock /run/spark-net-setup.lock. Is another setup running?");
    std::this_thread::sleep_for(kWatchGap);
  }
  return file;
}

// False once no trial is open. A later trial may have put the deadline off.
bool watchTrial() {
  try {
    const OwnedDescriptor lock = lockHost();
    Journal journal("");
    NetworkTrial trial("", journal, {runProgram});
    if (trial.deadline() && SteadyClock().now() >= *trial.deadline()) trial.rollBack();
    return trial.deadline().has_value();
  } catch (const std::exception&) {
    return true;
  }
}

// In a session of its own and with none of our descriptors, so that it outlives ssh, sudo and the files of this build.
void startWatchdog(Duration confirmWithin) {
  const pid_t child = fork();
  if (child < 0) throw Failure(Failure::Kind::kSystem, "cannot start a process: " + errorText(errno));
  if (child > 0) return;
  setsid();
  closefrom(0);
  for (int standard = 0; standard < 3; standard++) open("/dev/null", O_RDWR);
  const Time giveUp = SteadyClock().now() + confirmWithin + 2 * kOrderTime;
  while (watchTrial() && SteadyClock().now() < giveUp) std::this_thread::sleep_for(kWatchGap);
  _exit(0);
}

class SetupHostCommand final : public Command {
 public:
  Usage usage() override {
    return {.name = "setup-host",
            .examples = {"spark-net setup spark-b"},
            .options = {{"ORDER", "", "What spark-net setup wants done", &line_, true}}};
  }

  Exit run(Console& console) override {
    console.out << cluster::encodeLine(answer()) << '\n';
    return Exit::kHealthy;
  }

 private:
  cluster::Message answer() const {
    try {
      const auto order = std::get<SetupOrder>(cluster::decodeLine(line_));
      umask(022);
      setenv("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", 1);
      const OwnedDescriptor lock = lockHost();
      return obeyOrder(order, Build::own(), "", {runProgram, [&] { startWatchdog(order.confirmWithin); }});
    } catch (const std::exception& error) {
      return cluster::Refusal{error.what()};
    }
  }

  std::string line_;
};

std::vector<Address> loginAddresses() {
  const char* connection = std::getenv("SSH_CONNECTION");
  std::istringstream words(connection != nullptr ? connection : "");
  std::vector<Address> addresses;
  for (std::string word; words >> word;)
    if (const std::optional<Address> address = Address::parse(word.substr(0, word.find('%'))))
      addresses.push_back(*address);
  return addresses;
}

}  // namespace

SetupReport serveOrder(SetupOrder order) {
  order.group = getgid();
  if (order.step == SetupOrder::Step::kInspect) {
    SetupReport report = obeyOrder(order, Build::own(), "", {});
    report.loginAddresses = loginAddresses();
    return report;
  }
  // The order goes on a command line, which anyone can read.
  const std::vector<uint8_t> password = std::exchange(order.password, {});
  std::vector<std::string> words{cluster::ownProgram(), "setup-host", cluster::encodeLine(order)};
  if (geteuid() != 0) words.insert(words.begin(), {"sudo", password.empty() ? "-n" : "-S", "-p", "", "--"});
  cluster::Child child(words);
  child.send(std::string(password.begin(), password.end()) + "\n");
  child.serve();
  child.closeInput();
  if (!child.awaitStatus(kOrderTime)) throw Failure(Failure::Kind::kSystem, "a step of setup did not end in time");
  const std::optional<std::string> line = cluster::takeLine(child.output());
  if (!line) return {.refusalOfSudo = child.lastWords().empty() ? "it gave no reason" : child.lastWords()};
  cluster::Message answer = cluster::decodeLine(*line);
  if (const auto* refusal = std::get_if<cluster::Refusal>(&answer)) throw Failure(Failure::Kind::kSystem, refusal->why);
  return std::get<SetupReport>(std::move(answer));
}

}  // namespace spark::setup

std::unique_ptr<spark::Command> spark::makeSetupHostCommand() { return std::make_unique<setup::SetupHostCommand>(); }
