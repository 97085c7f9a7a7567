#include "tests/bench/run/ranks.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

#include "spark/text.h"

namespace spark::bench {
namespace {

constexpr lab::Seconds kPatience = 2 * lab::kPatience;
constexpr size_t kShownLetters = 30;

// A rank bounds its own waits, so reading from it needs no deadline.
class HostRank final : public Rank {
 public:
  explicit HostRank(std::string command) : command_(std::move(command)) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      throw std::runtime_error("socketpair: " + errorText(errno));
    socket_ = lab::Descriptor(ends[0]);
    const lab::Descriptor theirs(ends[1]);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int stream : {STDIN_FILENO, STDOUT_FILENO}) posix_spawn_file_actions_adddup2(&actions, theirs.get(), stream);
    const std::array<const char*, 4> words{"sh", "-c", command_.c_str(), nullptr};
    const int error = posix_spawnp(&id_, "sh", &actions, nullptr, const_cast<char**>(words.data()), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) throw std::runtime_error("cannot start a rank: " + errorText(error));
  }

  ~HostRank() override {
    kill(id_, SIGKILL);
    waitpid(id_, nullptr, 0);
  }

  void tell(const std::string& line) override {
    const std::string text = line + "\n";
    if (send(socket_.get(), text.data(), text.size(), MSG_NOSIGNAL) != std::ssize(text)) failEnded();
  }

  std::string answer() override {
    std::string line;
    for (std::array<char, 4096> part{}; !line.ends_with('\n');) {
      const ssize_t bytes = read(socket_.get(), part.data(), part.size());
      if (bytes <= 0) failEnded();
      line.append(part.data(), bytes);
    }
    line.pop_back();
    return line;
  }

 private:
  [[noreturn]] void failEnded() const { throw std::runtime_error("a rank ended early: " + command_); }

  std::string command_;
  lab::Descriptor socket_;
  pid_t id_ = 0;
};

class GuestRank final : public Rank {
 public:
  explicit GuestRank(lab::Job job) : job_(std::move(job)) {}

  void tell(const std::string& line) override { job_.type(asked_ = line); }

  std::string answer() override {
    const auto lineEnd = [&] { return job_.transcript().output.find('\n', taken_); };
    const auto answered = [&] { return lineEnd() != std::string::npos; };
    if (!lab::eventually([&] { return answered() || !job_.running(); }, kPatience) || !answered())
      throw std::runtime_error("a rank in a guest did not answer " + asked_.substr(0, kShownLetters) + ":\n" +
                               job_.transcript().errors);
    const size_t start = std::exchange(taken_, lineEnd() + 1);
    return job_.transcript().output.substr(start, taken_ - 1 - start);
  }

 private:
  lab::Job job_;
  std::string asked_;
  size_t taken_ = 0;
};

std::string runCommand(size_t senders, size_t receivers, const Load& load) {
  return format("run %zu %zu %zu %zu %d", senders, receivers, load.bytes, load.messages, static_cast<int>(load.pace));
}

}  // namespace

std::string rankCommand(Contender contender, const std::string& nccl, lab::Environment environment,
                        std::vector<std::string> wrapper) {
  const lab::Environment best{{"NCCL_IB_USE_INLINE", "1"}, {"NCCL_DEBUG", "WARN"}};
  for (const auto& [name, value] : best) {
    const char* chosen = std::getenv(name.c_str());
    if (contender != kSpark) environment.emplace(name, chosen != nullptr ? chosen : value);
  }
  wrapper.insert(wrapper.end(), {BENCH_RANK, kContenderNames[contender], contender == kSpark ? BENCH_PLUGIN : nccl});
  return lab::shellCommand(environment, wrapper);
}

std::unique_ptr<Rank> startOnHost(const std::string& command) { return std::make_unique<HostRank>(command); }
std::unique_ptr<Rank> adopt(lab::Job job) { return std::make_unique<GuestRank>(std::move(job)); }

FabricFolder::FabricFolder() : path_(std::filesystem::temp_directory_path() / "spark-bench-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error(path_ + ": " + errorText(errno));
}

FabricFolder::~FabricFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

lab::Environment FabricFolder::environment(int node) const {
  return {{"LD_LIBRARY_PATH", BENCH_FABRIC},
          {"NCCL_SOCKET_IFNAME", "lo"},
          {"NCCL_HOSTID", format("node%d", node)},
          {"SPARK_FABRIC_DIR", path_},
          {"SPARK_FABRIC_NODE", std::to_string(node)}};
}

std::array<std::string, 2> RankPair::askBoth(const std::string& first, const std::string& second) {
  rank(1).tell(second);
  rank(0).tell(first);
  return {rank(0).answer(), rank(1).answer()};
}

// The rank that starts later waits for nobody, so its time is the true one.
double RankPair::connect(size_t out, size_t back) {
  const auto handles = askBoth(format("listen %zu", back), format("listen %zu", out));
  const auto seconds = askBoth("join " + handles[1], "join " + handles[0]);
  return back == 0 ? std::stod(seconds[0]) : std::min(std::stod(seconds[0]), std::stod(seconds[1]));
}

double RankPair::oneByOne(size_t bytes, uint64_t messages) {
  const Load load{bytes, messages, Pace::kSingly};
  return std::stod(askBoth(runCommand(1, 0, load), runCommand(0, 1, load))[0]) / static_cast<double>(messages);
}

double RankPair::roundTrip(size_t bytes, uint64_t rounds) {
  return std::stod(
      askBoth(runCommand(1, 1, {bytes, rounds, Pace::kLead}), runCommand(1, 1, {bytes, rounds, Pace::kRespond}))[0]);
}

double RankPair::throughput(size_t connections, size_t bytes, size_t total, bool bothWays) {
  const Load load{bytes, total / connections / bytes};
  const size_t back = bothWays ? connections : 0;
  const auto seconds = askBoth(runCommand(connections, back, load), runCommand(back, connections, load));
  return static_cast<double>((connections + back) * load.messages * bytes) /
         std::max(std::stod(seconds[0]), std::stod(seconds[1]));
}

}  // namespace spark::bench
