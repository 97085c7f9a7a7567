// `spark-net top`: reads this host or a cluster again and again, and prints what changed between readings.
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <nlohmann/json.hpp>
#include <sstream>
#include <thread>

#include "spark/failure.h"
#include "spark/text.h"
#include "tools/cluster/agent_pool.h"
#include "tools/terminal_mode.h"
#include "tools/top/cluster_frame.h"
#include "tools/top/top_reader.h"

namespace spark::inline tools {
namespace {

constexpr double kShortestInterval = 0.1;
constexpr double kLongestInterval = 3600;
constexpr Duration kKeyGap = 50ms;

Frame advance(TopReading& before, TopReading now) {
  keepNames(before, now);
  Frame frame = makeFrame(before, now);
  before = std::move(now);
  return frame;
}

class HostWatch {
 public:
  static void pause(Duration duration) { std::this_thread::sleep_for(duration); }
  Frame next() { return advance(before_, reader_.read()); }

 private:
  TopReader reader_;
  TopReading before_;
};

class ClusterWatch {
 public:
  ClusterWatch(const cluster::Access& access, const std::vector<std::string>& hosts) : access_(access), hosts_(hosts) {
    logIn();
  }

  void pause(Duration duration) { agents_->pause(duration); }

  // A host that stops answering is what a user wants to see, so it does not end the view.
  ClusterFrame next() {
    try {
      return read();
    } catch (const Failure& failure) {
      if (failure.kind() != Failure::Kind::kRemote) throw;
    }
    logIn();
    return read();
  }

 private:
  void logIn() {
    agents_.emplace(access_, hosts_, cluster::ownProgram());
    before_.assign(agents_->members().size(), {});
  }

  ClusterFrame read() {
    ClusterFrame frame{.absences = agents_->absences()};
    for (TopReading& now : agents_->askAll<TopReading>(cluster::ReadJobs{}, TopReader::kAnswerTime)) {
      const cluster::AgentPool::Member& member = agents_->members()[frame.hosts.size()];
      now.host = member.name;
      frame.hosts.push_back({advance(before_[frame.hosts.size()], std::move(now)), member.description.hostId});
    }
    return frame;
  }

  const cluster::Access& access_;
  const std::vector<std::string>& hosts_;
  std::optional<cluster::AgentPool> agents_;
  std::vector<TopReading> before_;
};

void redraw(const Console& console, const std::string& text) {
  winsize window{};
  const bool sized = ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_row > 2 && window.ws_col > 0;
  std::string screen = "\033[H\033[J";
  std::istringstream lines(sized ? wrapped(text, std::max<size_t>(window.ws_col, 40)) : text);
  size_t rows = 0;
  for (std::string line; std::getline(lines, line); screen += line + '\n') {
    if (!sized || ++rows <= window.ws_row - 3U) continue;
    screen += "(more below: add `| less` to see all)\n";
    break;
  }
  console.out << screen << "Press q to quit.\n";
}

bool quitWasPressed() {
  pollfd input{STDIN_FILENO, POLLIN};
  char key = 0;
  while (poll(&input, 1, 0) == 1)
    if (read(STDIN_FILENO, &key, 1) != 1 || key == 'q' || key == 'Q') return true;
  return false;
}

class TopCommand final : public Command {
 public:
  Usage usage() override {
    Usage usage{
        .name = "top",
        .summary = "Show running jobs live, and which host a hung job is waiting for",
        .examples = {"spark-net top", "spark-net top spark-b spark-c", "spark-net top --json --count 10",
                     "spark-net top --prometheus >spark-net.new && mv spark-net.new spark-net.prom"},
        .options = {{"HOST", "", "The other hosts to show, named as for ssh", &hosts_},
                    {"--interval", "SECONDS", "The time between updates, from 0.1 to 3600 (default: 1)", &interval_},
                    {"--count", "N", "Stop after N updates (default: 1, or on a terminal until you press q)", &count_},
                    {"--prometheus", "", "Print metrics once, for node_exporter's textfile collector", &prometheus_}}};
    for (const Option& option : access_.options()) usage.options.push_back(option);
    return usage;
  }

  Exit run(Console& console) override {
    const Duration interval = cluster::checkedSeconds("--interval", interval_, kShortestInterval, kLongestInterval);
    if (prometheus_ && (console.json || count_ > 1 || !hosts_.empty()))
      throw Failure(Failure::Kind::kUsage,
                    "--prometheus prints this host once, in its own format. Leave out hosts, --json and --count");
    // A fault is one of the metrics, and must not keep the file from being moved into place.
    if (prometheus_) {
      console.out << toMetrics(HostWatch().next());
      return Exit::kHealthy;
    }
    return hosts_.empty() ? show(console, HostWatch(), interval)
                          : show(console, ClusterWatch(access_, hosts_), interval);
  }

 private:
  template <class Watch>
  Exit show(const Console& console, Watch watch, Duration interval) const {
    const bool live = count_ == 0 && console.outIsTerminal && !console.json;
    std::optional<TerminalMode> keys;
    if (live) keys.emplace(ECHO | ICANON);
    auto frame = watch.next();
    const auto verdict = [&] { return frame.healthy() ? Exit::kHealthy : Exit::kFindings; };
    for (uint64_t shown = 1;; shown++) {
      for (Duration left = interval; left > 0s; left -= kKeyGap) {
        watch.pause(std::min(left, kKeyGap));
        if (keys && keys->active() && quitWasPressed()) return verdict();
      }
      frame = watch.next();
      if (console.json) {
        console.print(toJson(frame), -1);
      } else {
        std::ostringstream text;
        printFrame({.out = text, .err = console.err, .colour = console.colour}, frame);
        live ? redraw(console, text.str()) : void(console.out << (shown > 1 ? "\n" : "") << text.str());
      }
      if (!console.out.flush() || (!live && shown >= count_)) return verdict();
    }
  }

  std::vector<std::string> hosts_;
  cluster::Access access_;
  double interval_ = 1;
  uint64_t count_ = 0;
  bool prometheus_ = false;
};

}  // namespace

std::unique_ptr<Command> makeTopCommand() { return std::make_unique<TopCommand>(); }

}  // namespace spark::inline tools
