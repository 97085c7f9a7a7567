#include "plugin/nccl_log.h"

#include <poll.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <ctime>
#include <new>

#include "settings/values.h"
#include "spark/shortage.h"
#include "spark/text.h"
#include "topology/cause.h"
#include "topology/warning_line.h"

namespace spark::inline plugin {
namespace {

constexpr size_t kMostLinesRemembered = 1024;
// NCCL cuts a line at 1,024 bytes, which include its own prefix of time, host and process.
constexpr size_t kLongestForNccl = 840;

// While one lives, a write to a closed pipe by this thread fails instead of ending the host process.
class SigpipeGuard {
 public:
  SigpipeGuard() {
    sigemptyset(&sigpipe_);
    sigaddset(&sigpipe_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &sigpipe_, &previousMask_);
    wasPending_ = isPending();
  }
  SigpipeGuard(const SigpipeGuard&) = delete;
  SigpipeGuard& operator=(const SigpipeGuard&) = delete;

  ~SigpipeGuard() {
    const timespec noWait{};
    if (!wasPending_ && isPending()) sigtimedwait(&sigpipe_, nullptr, &noWait);
    pthread_sigmask(SIG_SETMASK, &previousMask_, nullptr);
  }

 private:
  static bool isPending() {
    sigset_t pending;
    return sigpending(&pending) == 0 && sigismember(&pending, SIGPIPE) == 1;
  }

  sigset_t sigpipe_{};
  sigset_t previousMask_{};
  bool wasPending_ = false;
};

// In UTC, so that the lines of several hosts can be put in order.
std::string timeText(std::chrono::system_clock::time_point time) {
  const time_t seconds = std::chrono::system_clock::to_time_t(time);
  tm parts{};
  gmtime_r(&seconds, &parts);
  return format("%04d-%02d-%02dT%02d:%02d:%02d.%03ldZ", parts.tm_year + 1900, parts.tm_mon + 1, parts.tm_mday,
                parts.tm_hour, parts.tm_min, parts.tm_sec, static_cast<long>(time.time_since_epoch() / 1ms % 1000));
}

std::string hostName() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

// Ranks often share a pipe, and only one write of at most PIPE_BUF bytes is sure to stay in one piece.
void writeToStderr(const Warning& warning, std::chrono::system_clock::time_point time) {
  const std::string start = printable("spark-net " + timeText(time) + " " + hostName() + ": ");
  const std::string line = start + lineOf(warning, PIPE_BUF - 1 - start.size()) + '\n';
  const SigpipeGuard guard;
  while (write(STDERR_FILENO, line.data(), line.size()) < 0 && errno == EINTR) {
  }
}

// NCCL's log goes to stdout. One that is closed counts as ready too.
bool outputsAreReady() {
  std::array<pollfd, 2> outputs{{{.fd = STDOUT_FILENO, .events = POLLOUT}, {.fd = STDERR_FILENO, .events = POLLOUT}}};
  return poll(outputs.data(), outputs.size(), 0) == std::ssize(outputs);
}

// glibc allocates NCCL's thread-local data, about 12 KiB, at a thread's first line, and ends the process if it cannot.
bool hasRoomForNcclsLogger() {
  constexpr size_t kRoom = 64 << 10;
  void* room = ::operator new(kRoom, std::nothrow);
  const bool found = room != nullptr;
  ::operator delete(room);
  return found;
}

bool showsWarnings(const std::string& debugLevel) {
  const std::string level = lowerCase(debugLevel);
  return level == "warn" || level == "info" || level == "abort" || level == "trace";
}

}  // namespace

void alertOutOfMemory() noexcept {
  std::array<char, 256> line{};
  const int length = std::snprintf(line.data(), line.size(), "spark-net: %s. Fix: %s. [%s]\n", kOutOfMemory,
                                   kMemoryRemedy, factsOf(Cause::kOutOfResources).id);
  const SigpipeGuard guard;
  [[maybe_unused]] const bool written = outputsAreReady() && write(STDERR_FILENO, line.data(), length) > 0;
}

NcclLog::NcclLog(const Environment& environment)
    : ncclShowsWarnings_(showsWarnings(valueIn(environment, "NCCL_DEBUG"))),
      ncclLogFile_(valueIn(environment, "NCCL_DEBUG_FILE")),
      queue_([this](const LineQueue::Line& line) { write(line); }, outputsAreReady) {}

void NcclLog::write(const LineQueue::Line& line) const try {
  if (const auto* info = std::get_if<std::string>(&line.content)) return tellNccl(nccl::LogLevel::kInfo, *info);
  const auto& [warning, knownToNccl] = std::get<LineQueue::Alert>(line.content);
  // Even with its log off, NCCL keeps the last warning for ncclGetLastError, which PyTorch shows. It cannot block then.
  if (!ncclShowsWarnings_ && !knownToNccl) warnNccl(warning);
  writeToStderr(warning, line.time);
  if (ncclShowsWarnings_ && !warningsReachStderr()) warnNccl(warning);
} catch (const std::bad_alloc&) {
  if (std::holds_alternative<LineQueue::Alert>(line.content)) alertOutOfMemory();
}

void NcclLog::alertOnce(const Warning& warning) {
  {
    const std::lock_guard lock(mutex_);
    if (said_.size() == kMostLinesRemembered) said_.clear();
    const size_t hash = std::hash<std::string>{}(warning.text());
    if (!said_.contains(hash)) {
      // Here, as the writer may be stuck on an earlier line.
      if (!ncclShowsWarnings_) warnNccl(warning);
      queue_.push(LineQueue::Alert{.warning = warning, .knownToNccl = true});
    }
    said_.insert(hash);
  }
  flush();
}

bool NcclLog::warningsReachStderr() const {
  struct stat ours {
  }, theirs{};
  const int status = ncclLogFile_.empty() ? fstat(STDOUT_FILENO, &theirs) : stat(ncclLogFile_.c_str(), &theirs);
  return status == 0 && fstat(STDERR_FILENO, &ours) == 0 && ours.st_dev == theirs.st_dev &&
         ours.st_ino == theirs.st_ino;
}

void NcclLog::warnNccl(const Warning& warning) const {
  tellNccl(nccl::LogLevel::kWarn, lineOf(warning, kLongestForNccl));
}

void NcclLog::tellNccl(nccl::LogLevel level, const std::string& line) const {
  const nccl::Logger logger = logger_;
  if (!logger) return;
  const std::string text = printable(line);
  if (!hasRoomForNcclsLogger()) return;
  const SigpipeGuard guard;
  logger(level, nccl::kLogInit | nccl::kLogNet, "spark-net", 0, "NET/spark: %s", text.c_str());
}

}  // namespace spark::inline plugin
