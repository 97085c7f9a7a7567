// The numbers that the tuner works from. docs/tuning.md derives them.
#pragma once

#include <cstddef>
#include <span>

namespace spark {

struct AllReduceRule {
  size_t upToBytes;
  int protocol;
  int channels;
};

struct TunerTable {
  size_t ringUpToNodes;
  std::span<const AllReduceRule> allReduce;  // by rising size; larger all-reduces are left to NCCL
};

extern const TunerTable kTunerTable;

}  // namespace spark
