// The shipped library when calls to malloc fail: its own, and those that the loader makes for it.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <exception>
#include <future>
#include <random>
#include <regex>
#include <thread>

#include "spark/clock.h"
#include "tests/mlx5/observations.h"
#include "tests/mlx5/sandbox.h"
#include "tests/tiers/seed.h"

extern "C" void* __libc_malloc(size_t bytes);

namespace spark::mlx5 {
namespace {

// It is shared with the sandbox's process.
struct Rationing {
  std::atomic<uint64_t> calls = 0;
  uint64_t firstRefused = 0;
  uint64_t refusals = 0;
};
Rationing* rationing = nullptr;

// Who else is refused. The loader allocates a library's thread-local data, and ends the process if it cannot.
enum class Starved : uint8_t { kNobody, kLoader, kLoaderAndPlugin, kPluginOfLargeBlocks };
std::atomic<Starved> starved = Starved::kNobody;

bool refusesCallFrom(void* caller, size_t bytes) {
  dl_find_object found{};
  if (rationing == nullptr || _dl_find_object(caller, &found) != 0) return false;
  const char* file = found.dlfo_link_map->l_name;
  if (std::strstr(file, "/ld-linux") != nullptr)
    return starved == Starved::kLoader || starved == Starved::kLoaderAndPlugin;
  if (std::strstr(file, "/copy0/") == nullptr) return false;
  if (starved == Starved::kPluginOfLargeBlocks) return bytes >= 12 * contract::kKiB;
  return rationing->calls++ - rationing->firstRefused < rationing->refusals || starved == Starved::kLoaderAndPlugin;
}

constexpr const char* kFirstCopy = "/dev/shm/copy0/libnccl-net-spark.so";
constexpr const char* kNamesTheLimit = "memory.*ulimit -v";

// The job's threads may still use the host, and its connections may have failed.
[[noreturn]] void leave() { _exit(testing::Test::HasFailure() ? EXIT_FAILURE : EXIT_SUCCESS); }

bool said(const char* pattern) { return std::regex_search(stderrSoFar(), std::regex(pattern)); }

// As a user does, it ends the job soon after the first error.
void runJob() {
  static std::atomic<bool> succeeded = false, failed = false;
  // Ours, for an error in the destructor of a connection. The plugin has a C++ runtime of its own, which would abort.
  std::set_terminate([] {
    failed = true;
    for (;;) pause();
  });
  const SparkHost host;
  std::thread([] {
    try {
      PluginPair().exchange({8, PluginPair::kLargestMessage});
      succeeded = true;
    } catch (const std::exception&) {
      failed = true;
    }
  }).detach();
  await("the job to end, or to name the limit", [&] { return succeeded || failed || said(kNamesTheLimit); });
  for (int wait = 0; wait < 30 && !succeeded && !failed; wait++) std::this_thread::sleep_for(10ms);
  EXPECT_TRUE(succeeded || said(kNamesTheLimit)) << stderrSoFar();
  EXPECT_FALSE(said("cable|firewall|driver|plugin itself has failed")) << stderrSoFar();
  leave();
}

class Mlx5Memory : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(page_, MAP_FAILED); }
  ~Mlx5Memory() override {
    rationing = nullptr;
    munmap(page_, sizeof(Rationing));
  }

  // Returns how many calls the plugin made.
  uint64_t runRefusing(uint64_t refusals, uint64_t first, const std::function<void()>& body = runJob) {
    SCOPED_TRACE(testing::Message() << refusals << " calls from " << first);
    rationing = new (page_) Rationing{.firstRefused = first, .refusals = refusals};
    runInSandbox(body);
    return rationing->calls;
  }

 private:
  void* page_ = mmap(nullptr, sizeof(Rationing), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
};

TEST_F(Mlx5Memory, RunningOutAtAnyPointIsSurvivedOrNamed) {
  constexpr int kPoints = 24;
  const uint64_t calls = runRefusing(0, 0);
  if (IsSkipped()) return;
  ASSERT_GT(calls, 1000U) << "the plugin's calls are seen";

  std::mt19937_64 random(test::firstSeed());
  for (int point = 0; point < kPoints && !HasFailure(); point++) runRefusing(point % 2 == 0 ? 1 : 8, random() % calls);
}

// The first call is the C++ runtime's, for the memory with which it throws when there is no other.
TEST_F(Mlx5Memory, RunningOutAsTheLibraryLoadsIsSurvivedOrNamed) {
  for (const uint64_t refusals : {1, 8, 1'000'000}) {
    const uint64_t calls = runRefusing(refusals, 0);
    if (IsSkipped()) return;
    EXPECT_GT(calls, 0U) << "the plugin's calls are seen";
  }
}

void callFromNewThreads(int version) {
  const SparkHost host;
  const PluginPair pair;
  const void* table = contract::findTable(kFirstCopy, "ncclNetPlugin_v" + std::to_string(version));
  const auto onNewThread = [](const auto& call) { return std::async(std::launch::async, call).get(); };
  contract::Handle handle{};

  starved = Starved::kLoader;
  const auto net = onNewThread([&] { return contract::driveTable(table, version, {.trafficClass = 106}); });
  onNewThread([&] { net->closeListen(net->listen(0, handle)); });

  starved = Starved::kLoaderAndPlugin;
  EXPECT_THROW(onNewThread([&] { return net->listen(0, handle); }), contract::NetError);
  awaitAlert(kNamesTheLimit);
  leave();
}

TEST_F(Mlx5Memory, RunningOutAtTheFirstCallOfAThreadIsSurvivedOrNamed) {
  for (const int version : {contract::kOldestNetVersion, contract::kNewestNetVersion})
    runRefusing(0, 0, [&] { callFromNewThreads(version); });
}

TEST_F(Mlx5Memory, RunningOutInThePluginsOwnThreadsIsNamed) {
  runRefusing(0, 0, [] {
    SparkHost host;
    PluginPair pair;
    starved = Starved::kLoaderAndPlugin;
    const uint64_t before = rationing->calls;
    host.setLinkUp(kPort0A, false);
    await("the service thread to be refused", [&] { return rationing->calls > before + 20; });
    contract::Handle handle{};
    EXPECT_THROW(pair.net(0).listen(0, handle), contract::NetError);
    awaitAlert(kNamesTheLimit);
    leave();
  });
}

std::atomic<int> warningsToNccl = 0;

void countWarnings(nccl::LogLevel level, unsigned long, const char*, int, const char*, ...) {
  warningsToNccl += level == nccl::LogLevel::kWarn ? 1 : 0;
}

// Each new writer of the log would need NCCL's thread-local data, which is about 12 KiB.
TEST_F(Mlx5Memory, NcclsLoggerIsNotCalledWithoutRoomForItsThreadLocalData) {
  runRefusing(0, 0, [] {
    SparkHost host;
    const PluginPair pair;
    const auto net = contract::drivePlugin(kFirstCopy, contract::kNewestNetVersion, {.logger = countWarnings});
    starved = Starved::kPluginOfLargeBlocks;
    host.setLinkUp(kPort0A, false);
    awaitAlert("path to spark1 was lost");
    EXPECT_EQ(warningsToNccl, 0);
    starved = Starved::kNobody;
    host.setLinkUp(kPort0A, true);
    await("NCCL to be told again", [] { return warningsToNccl > 0; });
    leave();
  });
}

}  // namespace
}  // namespace spark::mlx5

extern "C" [[gnu::visibility("default")]] void* malloc(size_t bytes) noexcept {
  if (!spark::mlx5::refusesCallFrom(__builtin_return_address(0), bytes)) return __libc_malloc(bytes);
  errno = ENOMEM;
  return nullptr;
}
