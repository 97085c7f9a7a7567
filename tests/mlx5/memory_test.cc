// The shipped library when its own calls to malloc fail.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <exception>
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

bool refusesCallFrom(void* caller) {
  dl_find_object found{};
  if (rationing == nullptr || _dl_find_object(caller, &found) != 0) return false;
  return std::strstr(found.dlfo_link_map->l_name, "/copy0/") != nullptr &&
         rationing->calls++ - rationing->firstRefused < rationing->refusals;
}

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
  constexpr const char* kLimit = "memory.*ulimit -v";
  await("the job to end, or to name the limit", [&] { return succeeded || failed || said(kLimit); });
  for (int wait = 0; wait < 30 && !succeeded && !failed; wait++) std::this_thread::sleep_for(10ms);
  EXPECT_TRUE(succeeded || said(kLimit)) << stderrSoFar();
  EXPECT_FALSE(said("cable|firewall|driver|plugin itself has failed")) << stderrSoFar();
  _exit(testing::Test::HasFailure() ? EXIT_FAILURE : EXIT_SUCCESS);  // the job's threads may still use the host
}

class Mlx5Memory : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(page_, MAP_FAILED); }
  ~Mlx5Memory() override {
    rationing = nullptr;
    munmap(page_, sizeof(Rationing));
  }

  // Returns how many calls the plugin made.
  uint64_t runRefusing(uint64_t refusals, uint64_t first) {
    SCOPED_TRACE(testing::Message() << refusals << " calls from " << first);
    rationing = new (page_) Rationing{.firstRefused = first, .refusals = refusals};
    runInSandbox(runJob);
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
  for (const uint64_t refusals : {1, 8, 1'000'000}) runRefusing(refusals, 0);
}

}  // namespace
}  // namespace spark::mlx5

extern "C" [[gnu::visibility("default")]] void* malloc(size_t bytes) noexcept {
  if (!spark::mlx5::refusesCallFrom(__builtin_return_address(0))) return __libc_malloc(bytes);
  errno = ENOMEM;
  return nullptr;
}
