#include "plugin/tuner_table.h"

#include "spark/nccl_abi.h"

namespace spark {
namespace {

constexpr size_t kKiB = 1024;

constexpr AllReduceRule kAllReduceRules[] = {
    {16 * kKiB, nccl::kLl, 1},
    {48 * kKiB, nccl::kLl, 2},
    {1024 * kKiB, nccl::kSimple, 2},
    {2048 * kKiB, nccl::kSimple, 4},
};

}  // namespace

constinit const TunerTable kTunerTable{.ringUpToNodes = 4, .allReduce = kAllReduceRules};

}  // namespace spark
