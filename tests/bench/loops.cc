// The inner loops alone, with Google Benchmark.
#include <benchmark/benchmark.h>

#include <vector>

#include "transport/data/balance.h"
#include "transport/data/connection_lock.h"
#include "transport/data/flag_order.h"

namespace spark {
namespace {

constexpr size_t kCopyBytes = 128 * 1024;

// The TCP path's copy, beside the plain one that it may not use.
void copyPlainly(benchmark::State& state) {
  std::vector<std::byte> from(kCopyBytes), to(kCopyBytes);
  while (state.KeepRunning()) {
    std::memcpy(to.data(), from.data(), kCopyBytes);
    benchmark::DoNotOptimize(to.data());
  }
  state.SetBytesProcessed(state.iterations() * static_cast<int64_t>(kCopyBytes));
}
BENCHMARK(copyPlainly);

void copyWithFlagsLast(benchmark::State& state) {
  std::vector<std::byte> from(kCopyBytes), to(kCopyBytes);
  while (state.KeepRunning()) {
    size_t bytes = kCopyBytes;
    benchmark::DoNotOptimize(bytes);
    copyInFlagOrder(to.data(), 0, from.data(), bytes);
    benchmark::DoNotOptimize(to.data());
  }
  state.SetBytesProcessed(state.iterations() * static_cast<int64_t>(kCopyBytes));
}
BENCHMARK(copyWithFlagsLast);

// Every call on the data path takes it.
void tryConnectionLock(benchmark::State& state) {
  ConnectionLock lock;
  while (state.KeepRunning())
    if (lock.try_lock()) lock.unlock();
}
BENCHMARK(tryConnectionLock);

void noteBacklog(benchmark::State& state) {
  Balance balance(1, 1);
  for (size_t turn = 0; state.KeepRunning(); turn++) balance.noteBacklog(turn / 16 % 2);
}
BENCHMARK(noteBacklog);

}  // namespace
}  // namespace spark

BENCHMARK_MAIN();
