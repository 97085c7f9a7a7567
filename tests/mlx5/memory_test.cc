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

TEST(Mlx5Memory, RunningOutAtAnyPointIsSurvivedOrNamed) {
  constexpr int kPoints = 24;
  void* page = mmap(nullptr, sizeof(Rationing), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(page, MAP_FAILED);
  rationing = new (page) Rationing;
  runInSandbox(runJob);
  if (IsSkipped()) return;
  const uint64_t calls = rationing->calls;
  ASSERT_GT(calls, 1000U) << "the plugin's calls are seen";

  std::mt19937_64 random(test::firstSeed());
  for (int point = 0; point < kPoints && !HasFailure(); point++) {
    rationing = new (page) Rationing{.firstRefused = random() % calls, .refusals = point % 2 == 0 ? 1U : 8U};
    SCOPED_TRACE(testing::Message() << rationing->refusals << " calls from " << rationing->firstRefused << " of "
                                    << calls);
    runInSandbox(runJob);
  }
  rationing = nullptr;
}

}  // namespace
}  // namespace spark::mlx5

extern "C" [[gnu::visibility("default")]] void* malloc(size_t bytes) noexcept {
  if (!spark::mlx5::refusesCallFrom(__builtin_return_address(0))) return __libc_malloc(bytes);
  errno = ENOMEM;
  return nullptr;
}
