// Times and checks all-reduces over a sweep of sizes, one process on each node. See README.md.
#include <chrono>
#include <cstdio>

#include "session.h"

namespace example {
namespace {

constexpr const char* kUsage =
    "all_reduce --rank R --ranks N --root HOST:PORT [--min SIZE] [--max SIZE] [--iterations N] [--timeout SECONDS]";
constexpr size_t kLargestBytes = size_t{1} << 30;
constexpr size_t kWarmUps = 5;

struct Measurement {
  double microseconds;
  uint32_t wrong;
};

class Benchmark {
 public:
  Benchmark(const Place& place, Session& session, size_t mostWords, size_t iterations)
      : place_(place), session_(session), iterations_(iterations), input_(mostWords), output_(mostWords) {}

  Measurement measure(size_t words, bool inPlace) {
    DeviceWords& result = inPlace ? input_ : output_;
    const uint32_t wrong = countWrong(words, result);
    allReduce(words, result, kWarmUps);
    const auto start = std::chrono::steady_clock::now();
    allReduce(words, result, iterations_);
    const std::chrono::duration<double, std::micro> elapsed = std::chrono::steady_clock::now() - start;
    return {elapsed.count() / static_cast<double>(iterations_), session_.sumOverRanks({wrong})[0]};
  }

 private:
  void allReduce(size_t words, DeviceWords& result, size_t times) {
    for (size_t time = 0; time < times; time++)
      check(ncclAllReduce(input_.get(), result.get(), words, ncclUint32, ncclSum, session_.comm(), session_.stream()),
            "all-reduce");
    session_.wait();
  }

  uint32_t countWrong(size_t words, DeviceWords& result) {
    round_++;
    Words data(words);
    for (size_t index = 0; index < words; index++) data[index] = pattern(place_.rank, index, round_);
    input_.write(data);
    allReduce(words, result, 1);
    data = result.read(words);

    uint32_t wrong = 0;
    for (size_t index = 0; index < words; index++) {
      uint32_t sum = 0;
      for (int rank = 0; rank < place_.ranks; rank++) sum += pattern(rank, index, round_);
      wrong += data[index] != sum;
    }
    return wrong;
  }

  const Place& place_;
  Session& session_;
  size_t iterations_;
  DeviceWords input_;
  DeviceWords output_;
  uint64_t round_ = 0;
};

// Ranks with different sweeps would hang, or compare unlike sizes.
void requireSameOnAllRanks(const Place& place, Session& session, const Words& mine) {
  const Words ofRankZero = session.sumOverRanks(place.rank == 0 ? mine : Words(mine.size()));
  if (session.sumOverRanks({mine != ofRankZero})[0] > 0)
    throw std::runtime_error("the ranks differ in --min, --max or --iterations; give all of them the same");
}

void printHeading(int ranks) {
  int version = 0;
  check(ncclGetVersion(&version), "asking NCCL's version");
  std::printf("# NCCL %d.%d.%d, %d ranks\n", version / 10000, version / 100 % 100, version % 100, ranks);
  std::printf(
      "#                                                               out-of-place                         in-place\n"
      "#       size         count    type  redop  root      time   algbw   busbw #wrong      time   algbw   busbw "
      "#wrong\n"
      "#        (B)    (elements)                           (us)  (GB/s)  (GB/s)             (us)  (GB/s)  (GB/s)\n");
}

// Returns the bus bandwidth: what each rank's link carries in a ring.
double printColumns(size_t bytes, int ranks, const Measurement& measurement) {
  const double algorithmBandwidth = static_cast<double>(bytes) / measurement.microseconds / 1e3;
  const double busBandwidth = algorithmBandwidth * 2 * (ranks - 1) / ranks;
  std::printf(" %9.2f %7.2f %7.2f %6u", measurement.microseconds, algorithmBandwidth, busBandwidth, measurement.wrong);
  return busBandwidth;
}

int run(Arguments& arguments) {
  const Place place(arguments);
  const size_t least = arguments.number("--min", sizeof(uint32_t), kLargestBytes, "8") / sizeof(uint32_t);
  const size_t most = arguments.number("--max", least * sizeof(uint32_t), kLargestBytes, "256M") / sizeof(uint32_t);
  const size_t iterations = arguments.number("--iterations", 1, 100'000, "20");
  arguments.refuseTheRest();

  Session session(place);
  requireSameOnAllRanks(place, session,
                        {static_cast<uint32_t>(least), static_cast<uint32_t>(most), static_cast<uint32_t>(iterations)});
  Benchmark benchmark(place, session, most, iterations);
  const bool prints = place.rank == 0;
  if (prints) printHeading(place.ranks);

  size_t wrong = 0;
  double busBandwidthSum = 0;
  int measurements = 0;
  for (size_t words = least; words <= most; words *= 2, measurements += 2) {
    const Measurement outOfPlace = benchmark.measure(words, false);
    const Measurement inPlace = benchmark.measure(words, true);
    wrong += size_t{outOfPlace.wrong} + inPlace.wrong;
    if (!prints) continue;
    const size_t bytes = words * sizeof(uint32_t);
    std::printf("%12zu  %12zu  uint32    sum    -1", bytes, words);
    busBandwidthSum += printColumns(bytes, place.ranks, outOfPlace);
    busBandwidthSum += printColumns(bytes, place.ranks, inPlace);
    std::printf("\n");
  }
  if (prints) {
    std::printf("# Out of bounds values : %zu %s\n", wrong, wrong == 0 ? "OK" : "FAILED");
    std::printf("# Avg bus bandwidth    : %g\n", busBandwidthSum / measurements);
  }
  return wrong == 0 ? 0 : 1;
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) { return example::runProgram(argc, argv, example::kUsage, example::run); }
