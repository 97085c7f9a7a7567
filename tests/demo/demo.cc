// Two ranks exchange verified messages through the shipped library, on the simulated fabric.

#include <cinttypes>
#include <cstdio>

#include "tests/contract/job.h"

namespace spark::contract {
namespace {

constexpr size_t kDepth = 4;

std::vector<size_t> messageSizes() {
  std::vector<size_t> sizes{0};
  for (size_t bytes = 1; bytes < kMiB; bytes *= 2) sizes.push_back(bytes);
  sizes.insert(sizes.end(), 63, kMiB);
  return sizes;
}

void report(Rank& rank) {
  std::printf("\nRank %d\n", rank.index);
  for (int index = 0; index < rank.net().devices(); ++index) {
    const nccl::PropertiesV12 device = rank.net().properties(index);
    std::printf("  Merged device %d: %s, %d Gb/s\n", index, device.name, device.speed / 1000);
  }

  std::printf("  The plugin's log, with the paths that it chose:\n");
  for (const std::string& line : Rank::infoLog()) std::printf("    %s\n", line.c_str());
  for (const std::string& line : rank.takeStderr()) std::printf("    %s\n", line.c_str());

  const FabricStats fabric = rank.fabric();
  uint64_t total = 0;
  for (const spark_fabric_half_stats& half : fabric.halves) total += half.bytes_sent;
  std::printf("  Bytes sent on each half:\n");
  for (const spark_fabric_half_stats& half : fabric.halves)
    if (half.bytes_sent > 0)
      std::printf("    %-14s %10" PRIu64 "  %.1f%%\n", half.name, half.bytes_sent,
                  100 * static_cast<double>(half.bytes_sent) / static_cast<double>(total));
  std::fflush(stdout);
}

bool usedTwoHalves(const FabricStats& fabric) {
  int busyHalves = 0;
  for (const spark_fabric_half_stats& half : fabric.halves) busyHalves += half.bytes_sent > kMiB;
  return busyHalves == 2;
}

bool beRank(Rank& rank) {
  const Link link = rank.link(kDepth * kMiB);
  link.exchange(messageSizes(), kDepth);
  for (const int speaker : {0, 1}) {
    if (rank.index == speaker) report(rank);
    rank.meet();
  }
  if (!usedTwoHalves(rank.fabric())) throw std::runtime_error("the traffic did not use both halves");
  return rank.fabric().violations == 0;
}

}  // namespace
}  // namespace spark::contract

int main() {
  using namespace spark::contract;
  std::printf(
      "Two ranks, each with libnccl-net-spark.so, on a SIMULATED fabric: two model Sparks and a switch.\n"
      "No RDMA hardware is used, so this shows behaviour and says nothing about speed.\n");
  try {
    const std::string failures = runJob({}, beRank);
    if (!failures.empty()) throw std::runtime_error(failures);
  } catch (const std::exception& error) {
    std::printf("\nFAIL: %s\n", error.what());
    return 1;
  }
  std::printf("\nPASS: %zu messages each way, from 0 bytes to 1 MiB, with every byte right (simulated fabric).\n",
              messageSizes().size());
  return 0;
}
