#include "tests/contract/job.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <thread>

#include "settings/environment.h"
#include "spark/clock.h"
#include "spark/text.h"

// A rank may exit with the plugin in use, and so with threads not yet joined. The suite counts threads itself.
extern "C" __attribute__((visibility("default"))) const char* __tsan_default_options() {
  return "report_thread_leaks=0:atexit_sleep_ms=0";
}

namespace spark::contract {

// What the ranks share, in place of NCCL's bootstrap network.
struct Board {
  struct Seat {
    std::atomic<pid_t> pid;
    std::atomic<int> meetings;
    std::atomic<bool> diesOnPurpose;
    std::atomic<size_t> handlesPublished;
    std::array<Handle, 64> handles;
  };

  std::array<Seat, 8> seats;
  std::atomic<int> number;
  std::atomic<bool> over;
};

namespace {

constexpr Duration kJobDeadline = 90s;
constexpr Duration kGraceAfterFailure = 2s;

struct InfoLog {
  std::mutex mutex;
  std::vector<std::string> lines;
};

// Never destroyed, since the plugin's threads may outlive main.
InfoLog& theInfoLog() {
  static auto* log = new InfoLog;
  return *log;
}

__attribute__((format(printf, 5, 6))) void recordInfo(nccl::LogLevel level, unsigned long, const char*, int,
                                                      const char* pattern, ...) {
  if (level != nccl::LogLevel::kInfo) return;
  std::array<char, 1024> line{};
  va_list arguments;
  va_start(arguments, pattern);
  std::vsnprintf(line.data(), line.size(), pattern, arguments);
  va_end(arguments);
  const std::lock_guard lock(theInfoLog().mutex);
  theInfoLog().lines.emplace_back(line.data());
}

std::vector<std::string> linesOf(const std::string& path) {
  std::vector<std::string> lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

template <class Function>
Function fabricFunction(const char* name) {
  return reinterpret_cast<Function>(const_cast<void*>(findTable(SPARK_FABRIC_LIBRARY, name)));
}

class Scratch {
 public:
  Scratch() {
    if (!mkdtemp(folder_.data())) throw std::runtime_error("cannot make " + folder_ + ": " + errorText(errno));
    std::filesystem::create_directory(fabricFolder());
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { std::filesystem::remove_all(folder_); }

  std::string fabricFolder() const { return folder_ + "/fabric"; }
  std::string stderrOf(int rank) const { return folder_ + "/stderr" + std::to_string(rank); }

 private:
  std::string folder_ = std::filesystem::temp_directory_path() / "spark-job-XXXXXX";
};

std::shared_ptr<Board> makeBoard() {
  void* pages = mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  return {new (pages) Board{}, [](Board* board) { munmap(board, sizeof *board); }};
}

void setEnvironment(const Job& job, int rank, const Scratch& scratch) {
  const auto nameIn = [](const std::string& entry) { return entry.substr(0, entry.find('=')); };
  for (const std::string& entry : currentEnvironment())
    if (entry.starts_with("NCCL_") || entry.starts_with("SPARK_FABRIC_")) unsetenv(nameIn(entry).c_str());

  const std::string node = std::to_string(job.oneHost ? 0 : rank);
  Environment wanted{"NCCL_SOCKET_IFNAME=lo",
                     "NCCL_HOSTID=node" + node,
                     "SPARK_FABRIC_DIR=" + scratch.fabricFolder(),
                     "SPARK_FABRIC_NODE=" + node,
                     "SPARK_FABRIC_NODES=" + std::to_string(std::max(job.ranks, 2)),
                     "SPARK_FABRIC_LAYOUT=" + job.layout};
  wanted.insert(wanted.end(), job.settings.begin(), job.settings.end());
  for (const std::string& entry : wanted) setenv(nameIn(entry).c_str(), entry.c_str() + entry.find('=') + 1, 1);
}

int beRank(const Job& job, int index, Board& board, const Scratch& scratch, const std::function<bool(Rank&)>& body) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  board.seats.at(index).pid = getpid();
  const int file = open(scratch.stderrOf(index).c_str(), O_WRONLY | O_CREAT | O_APPEND, 0600);
  if (file < 0 || dup2(file, STDERR_FILENO) < 0 || close(file) != 0) return EXIT_FAILURE;
  setEnvironment(job, index, scratch);
  try {
    Rank rank(job, index, board, scratch.stderrOf(index));
    return body(rank) ? EXIT_SUCCESS : EXIT_FAILURE;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return EXIT_FAILURE;
  }
}

// How a rank failed, or empty.
std::string judge(int status, const Board::Seat& seat) {
  if (WIFEXITED(status)) return WEXITSTATUS(status) == 0 ? "" : format("exited with %d", WEXITSTATUS(status));
  if (WTERMSIG(status) == SIGKILL) return seat.diesOnPurpose ? "" : "did not finish";
  return format("died of signal %d", WTERMSIG(status));
}

std::string superviseRanks(std::vector<pid_t> pids, const Board& board, const Scratch& scratch) {
  const SteadyClock clock;
  Time deadline = clock.now() + kJobDeadline;
  std::string account;
  for (size_t running = pids.size(); running > 0; std::this_thread::sleep_for(5ms)) {
    for (int rank = 0; rank < static_cast<int>(pids.size()); ++rank) {
      if (pids[rank] == 0) continue;
      if (clock.now() > deadline) kill(pids[rank], SIGKILL);
      int status = 0;
      if (waitpid(pids[rank], &status, WNOHANG) != pids[rank]) continue;
      pids[rank] = 0;
      --running;
      const std::string failure = judge(status, board.seats[rank]);
      if (failure.empty()) continue;
      account += format("rank %d %s\n", rank, failure.c_str());
      for (const std::string& line : linesOf(scratch.stderrOf(rank))) account += "  " + line + "\n";
      deadline = std::min(deadline, clock.now() + kGraceAfterFailure);
    }
  }
  return account;
}

}  // namespace

Rank::Rank(const Job& job, int number, Board& board, std::string stderrPath)
    : index(number),
      pluginLibrary(SPARK_PLUGIN_LIBRARY),
      verbsLibrary(SPARK_FABRIC_LIBRARY),
      logger(recordInfo),
      job_(job),
      board_(board),
      stderrPath_(std::move(stderrPath)),
      handlesFetched_(job.ranks) {}

NetDriver& Rank::net() {
  if (!net_) net_ = newCommunicator();
  return *net_;
}

std::unique_ptr<NetDriver> Rank::newCommunicator() {
  // Once loaded, it is what the name libibverbs.so.1 means in this process.
  if (!dlopen(verbsLibrary.c_str(), RTLD_NOW | RTLD_LOCAL)) throw std::runtime_error(dlerror());
  return drivePlugin(pluginLibrary, job_.version, {.logger = logger});
}

void Rank::publish(const Handle& handle) {
  Board::Seat& seat = board_.seats[index];
  seat.handles.at(seat.handlesPublished) = handle;
  ++seat.handlesPublished;
}

Handle Rank::fetch(int from) {
  const Board::Seat& seat = board_.seats.at(from);
  await("a handle", [&] { return seat.handlesPublished > handlesFetched_[from]; });
  return seat.handles[handlesFetched_[from]++];
}

Link Rank::link(NetDriver& communicator, int to, size_t bufferBytes, int device) {
  Handle handle;
  void* listenComm = communicator.listen(device, handle);
  publish(handle);
  return establish(communicator, device, fetch(to), listenComm, bufferBytes);
}

void Rank::meet() {
  board_.seats[index].meetings = ++meetings_;
  for (int other = 0; other < job_.ranks; ++other)
    await("the other ranks", [&] { return board_.seats[other].meetings >= meetings_; });
}

std::atomic<int>& Rank::sharedNumber() { return board_.number; }
pid_t Rank::pidOf(int rank) const { return board_.seats.at(rank).pid; }
bool Rank::jobIsOver() const { return board_.over; }

void Rank::die() {
  board_.seats[index].diesOnPurpose = true;
  raise(SIGKILL);
  std::abort();
}

FabricStats Rank::fabric() const {
  FabricStats stats{};
  fabricFunction<void (*)(FabricStats*)>("spark_fabric_stats")(&stats);
  return stats;
}

void Rank::setHalfUp(const std::string& half, bool up) const {
  if (fabricFunction<decltype(&spark_fabric_set_half_up)>("spark_fabric_set_half_up")(half.c_str(), up) != 0)
    throw std::invalid_argument("the fabric has no half called " + half);
}

std::vector<std::string> Rank::takeStderr() {
  std::vector<std::string> lines = linesOf(stderrPath_);
  lines.erase(lines.begin(), lines.begin() + static_cast<ptrdiff_t>(linesTaken_));
  linesTaken_ += lines.size();
  return lines;
}

std::vector<std::string> Rank::infoLog() {
  const std::lock_guard lock(theInfoLog().mutex);
  return theInfoLog().lines;
}

std::string runJob(const Job& job, const std::function<bool(Rank&)>& body) {
  const Scratch scratch;
  const std::shared_ptr<Board> board = makeBoard();
  std::vector<pid_t> pids;
  std::fflush(nullptr);
  for (int rank = 0; rank < job.ranks; ++rank) {
    const pid_t pid = fork();
    if (pid < 0) throw std::runtime_error("cannot fork: " + errorText(errno));
    // Not _exit: exit handlers, the leak checker among them, are part of what is tested.
    if (pid == 0) std::exit(beRank(job, rank, *board, scratch, body));
    pids.push_back(pid);
  }
  std::string account = superviseRanks(std::move(pids), *board, scratch);
  board->over = true;
  return account;
}

}  // namespace spark::contract
