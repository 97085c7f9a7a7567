// Runs the seeded simulation. Usage: simulate FIRST-SEED [COUNT]. With one seed it tells that seed's story.
// A FIRST-SEED of +N is N after the tests' first seed, which SPARK_TEST_SEED sets.
#include <cinttypes>
#include <cstdio>
#include <cstdlib>

#include "tests/fabric/engine/harness/simulation.h"
#include "tests/tiers/seed.h"

int main(int argc, char** argv) {
  constexpr uint64_t kMostFailuresShown = 5;
  constexpr uint64_t kSeedsSureToHaveAll = 100;
  if (argc < 2 || argc > 3) {
    std::fprintf(stderr, "usage: %s FIRST-SEED [COUNT]\n", argv[0]);
    return 2;
  }
  const uint64_t first = std::strtoull(argv[1], nullptr, 10) + (argv[1][0] == '+' ? spark::test::firstSeed() : 0);
  const uint64_t count = argc == 3 ? std::strtoull(argv[2], nullptr, 10) : 1;

  spark::fabric::SimulationResult total;
  uint64_t failures = 0;
  uint64_t seed = first;
  for (; seed < first + count && failures < kMostFailuresShown; seed++) {
    const spark::fabric::SimulationResult result = spark::fabric::simulate(seed);
    if (count == 1) std::printf("%s%s", result.story.c_str(), result.trouble.c_str());
    total.messages += result.messages;
    total.relayedMessages += result.relayedMessages;
    total.allReduces += result.allReduces;
    total.faults += result.faults;
    total.rebuilds += result.rebuilds;
    total.lostStripes += result.lostStripes;
    if (result.trouble.empty()) continue;
    failures++;
    std::printf("FAILED seed %" PRIu64 ": %s\nReplay it with: %s %" PRIu64 "\n", seed,
                result.trouble.substr(0, result.trouble.find('\n')).c_str(), argv[0], seed);
    std::fflush(stdout);
  }
  std::printf("simulated fabric: %" PRIu64 " seeds, %" PRIu64 " failed; %" PRIu64 " messages (%" PRIu64
              " relayed), %" PRIu64 " all-reduce results, %" PRIu64 " faults, %" PRIu64 " rails rebuilt, %" PRIu64
              " lost stripes reported\n",
              seed - first, failures, total.messages, total.relayedMessages, total.allReduces, total.faults,
              total.rebuilds, total.lostStripes);
  return failures == 0 && total.messages > 0 &&
                 (count < kSeedsSureToHaveAll || (total.relayedMessages > 0 && total.allReduces > 0))
             ? 0
             : 1;
}
