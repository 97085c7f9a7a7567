// Where the one-step all-reduce is used. docs/dev/collnet.md gives the reasons.
#pragma once

#include <cstddef>

namespace spark {

inline constexpr const char* kCollNetVariable = "NCCL_COLLNET_ENABLE";
inline constexpr size_t kLeastCollNetRanks = 3;
inline constexpr size_t kMostCollNetRanks = 8;
inline constexpr size_t kLargestForCollNet = 128 << 10;

}  // namespace spark
