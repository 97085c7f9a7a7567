// The numbers that the tuner works from. docs/dev/defaults.md derives them.
#pragma once

#include <cstddef>
#include <span>

namespace spark::inline plugin {

// Sizes are NCCL's: the whole result of an all-gather, and the whole input of a reduce-scatter.
struct SizeRule {
  size_t upToBytes;
  size_t upToBytesPerRank;  // the limit is the sum of the two
  int protocol;
  int channels;  // 0 leaves them to NCCL
};

// The first rule that covers a size applies.
struct TunerTable {
  size_t ringUpToNodes;
  std::span<const SizeRule> allReduce;
  std::span<const SizeRule> gatherOrScatter;
};

extern const TunerTable kTunerTable;

}  // namespace spark::inline plugin
