#include "tests/contract/suite.h"

#include <dirent.h>
#include <unistd.h>

#include <thread>

#include "spark/text.h"

namespace spark::contract {
namespace {

size_t entriesIn(const char* path) {
  DIR* folder = opendir(path);
  size_t count = 0;
  while (const dirent* entry = readdir(folder)) count += entry->d_name[0] != '.';
  closedir(folder);
  return count;
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(Net, EveryVersion, testing::Range(kOldestNetVersion, kNewestNetVersion + 1),
                         [](const auto& version) { return "v" + std::to_string(version.param); });

void run(const Job& job, const std::function<void(Rank&)>& body) {
  if (testing::Test::HasFailure()) return;  // the ranks would inherit the failure
  const std::string account = runJob(job, [&](Rank& rank) {
    SCOPED_TRACE("rank " + std::to_string(rank.index));
    body(rank);
    EXPECT_EQ(rank.takeStderr(), Lines{});
    EXPECT_EQ(rank.fabric().violations, 0U);
    std::fflush(stdout);
    return !testing::Test::HasFailure();
  });
  if (!account.empty()) ADD_FAILURE() << account;
}

Result resultOf(const std::function<void()>& call) {
  try {
    call();
    return Result::kSuccess;
  } catch (const NetError& error) {
    return error.result;
  }
}

testing::AssertionResult isOneLineWith(const Lines& lines, const Lines& phrases) {
  if (lines.size() != 1) return testing::AssertionFailure() << lines.size() << " lines:\n" << join(lines, "\n");
  for (const std::string& phrase : phrases)
    if (linesWith(lines, phrase).empty())
      return testing::AssertionFailure() << "no '" << phrase << "' in: " << lines[0];
  return testing::AssertionSuccess();
}

testing::AssertionResult saysOneLineWith(Rank& rank, const Lines& phrases) {
  Lines lines;
  await("a line on stderr", [&] { return !(lines = rank.takeStderr()).empty(); });
  if (!lines[0].starts_with("spark-net ")) return testing::AssertionFailure() << "not the plugin's: " << lines[0];
  return isOneLineWith(lines, phrases);
}

Lines linesWith(const Lines& lines, const std::string& phrase) {
  Lines found;
  for (const std::string& line : lines)
    if (line.find(phrase) != line.npos) found.push_back(line);
  return found;
}

uint64_t bytesSentOn(const Rank& rank, const std::string& half) {
  for (const spark_fabric_half_stats& each : rank.fabric().halves)
    if (each.name == half) return each.bytes_sent;
  throw std::invalid_argument("the fabric has no half called " + half);
}

Holdings::Holdings(const Rank& rank) : rank_(rank) {
  // ThreadSanitizer starts a thread of its own along with the first.
  std::string task;
  std::thread([&] { task = "/proc/self/task/" + std::to_string(gettid()); }).join();
  await("a joined thread to be gone", [&] { return access(task.c_str(), F_OK) != 0; });
  before_ = count();
}

std::string Holdings::count() const {
  const FabricStats fabric = rank_.fabric();
  return format("%zu threads, %zu descriptors, %u contexts, %u PDs, %u CQs, %u QPs, %u MRs",
                entriesIn("/proc/self/task"), entriesIn("/proc/self/fd"), fabric.contexts, fabric.pds, fabric.cqs,
                fabric.qps, fabric.mrs);
}

testing::AssertionResult Holdings::areBackToWhatTheyWere() const {
  try {
    await("resources to be freed", [&] { return count() == before_; });
    return testing::AssertionSuccess();
  } catch (const std::runtime_error&) {
    return testing::AssertionFailure() << "before: " << before_ << "\nafter:  " << count();
  }
}

}  // namespace spark::contract
