#include "plugin/nccl_log.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <cstdarg>

namespace spark {
namespace {

using testing::internal::CaptureStderr;
using testing::internal::GetCapturedStderr;

std::vector<nccl::LogLevel> levelsHeard;

std::string lastHeard;

// Like NCCL's, it has 1,024 bytes for its own prefix and the text.
void logger(nccl::LogLevel level, unsigned long, const char*, int, const char* pattern, ...) {
  constexpr size_t kLongestPrefix = 160;
  std::array<char, 1024 - kLongestPrefix> text{};
  va_list arguments;
  va_start(arguments, pattern);
  std::vsnprintf(text.data(), text.size(), pattern, arguments);
  va_end(arguments);
  levelsHeard.push_back(level);
  lastHeard = text.data();
}

Warning warningOf(const std::string& problem) { return {Cause::kPathLost, problem, "plug it in"}; }

std::string stderrOfAlert(const std::string& problem) {
  CaptureStderr();
  {
    NcclLog log({});
    log.setLogger(logger);
    log.alert(warningOf(problem));
  }
  return GetCapturedStderr();
}

TEST(NcclLog, AlertIsOnePrintableLineWithTimeAndHost) {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), HOST_NAME_MAX);
  const std::string line = stderrOfAlert("two\nlines \x1b[2J %s");
  EXPECT_TRUE(line.starts_with("spark-net 2")) << line;
  EXPECT_TRUE(line.ends_with("Z " + std::string(host.data()) + ": two?lines ?[2J %s. Fix: plug it in. [path-lost]\n"))
      << line;
}

TEST(NcclLog, AShortenedAlertKeepsItsFixAndIdOnStderrAndInNcclsLog) {
  const std::string line = stderrOfAlert(std::string(10000, 'x'));
  EXPECT_EQ(line.size(), size_t{PIPE_BUF});
  EXPECT_TRUE(line.ends_with("x... Fix: plug it in. [path-lost]\n")) << line;
  EXPECT_TRUE(lastHeard.starts_with("NET/spark: xxx")) << lastHeard;
  EXPECT_TRUE(lastHeard.ends_with("x... Fix: plug it in. [path-lost]")) << lastHeard;
}

TEST(NcclLog, EachFailureIsSaidOnceAndInfoStaysOffStderr) {
  NcclLog log({});
  CaptureStderr();
  for (const char* line : {"first", "second", "first"}) log.alertOnce(warningOf(line));
  log.info("third");
  log.flush();
  const std::string said = GetCapturedStderr();
  EXPECT_EQ(std::count(said.begin(), said.end(), '\n'), 2) << said;
}

TEST(NcclLog, NcclHearsAnAlertUnlessItWouldRepeatItOnStderr) {
  const auto warningsFor = [](const Environment& environment) {
    NcclLog log(environment);
    log.setLogger(logger);
    levelsHeard.clear();
    CaptureStderr();
    log.alert(warningOf("trouble"));
    log.flush();
    EXPECT_NE(GetCapturedStderr(), "");
    return std::count(levelsHeard.begin(), levelsHeard.end(), nccl::LogLevel::kWarn);
  };
  EXPECT_EQ(warningsFor({"NCCL_DEBUG_FILE=/dev/stderr"}), 1);
  EXPECT_EQ(warningsFor({"NCCL_DEBUG=WARN"}), 1);
  EXPECT_EQ(warningsFor({"NCCL_DEBUG=WARN", "NCCL_DEBUG_FILE=/dev/stderr"}), 0);
}

TEST(NcclLog, NcclHearsAnErrorWhileStderrIsAFullPipe) {
  const auto failIntoFullPipe = [] {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_NONBLOCK) != 0) _exit(1);
    while (write(ends[1], "x", 1) == 1) continue;
    if (fcntl(ends[1], F_SETFL, 0) != 0 || dup2(ends[1], STDERR_FILENO) < 0) _exit(1);
    NcclLog log({});
    log.alertOnce(warningOf("a line that cannot be written"));
    log.setLogger(logger);
    levelsHeard.clear();
    log.alertOnce(warningOf("the error"));
    _exit(levelsHeard.size() == 1 ? 0 : 1);
  };
  EXPECT_EXIT(failIntoFullPipe(), testing::ExitedWithCode(0), "");
}

TEST(NcclLog, ClosedStderrRaisesNoSigpipe) {
  const auto alertIntoClosedPipe = [] {
    std::array<int, 2> ends{};
    if (pipe(ends.data()) != 0 || dup2(ends[1], STDERR_FILENO) < 0 || close(ends[0]) != 0) _exit(1);
    std::signal(SIGPIPE, SIG_DFL);
    NcclLog({}).alert(warningOf("nobody listens"));
    _exit(0);
  };
  EXPECT_EXIT(alertIntoClosedPipe(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace spark
