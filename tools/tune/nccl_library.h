// One communicator of the user's NCCL. It ends with the process, since ending it in order would wait for every rank.
#pragma once

#include "spark/nccl_abi.h"
#include "tools/cluster/rank_messages.h"
#include "tools/tune/shared_library.h"

namespace spark::tune {

// Every call throws Failure.
class NcclLibrary {
 public:
  explicit NcclLibrary(const std::string& path);

  uint32_t version() const;
  cluster::NcclId makeId() const;
  void join(const cluster::NcclId& id, uint32_t rank, uint32_t ranks);

  // Of bf16. `count` is that of the input.
  void run(nccl::Collective collective, const void* input, void* output, size_t count, void* stream) const;
  // For an error that has come since a collective was launched.
  void checkHealth() const;

 private:
  void check(const char* name, int result) const;

  SharedLibrary library_;
  // Found once, since they are called while the clock runs.
  int (*allReduce_)(const void*, void*, size_t, nccl::DataType, nccl::Reduction, void*, void*);
  int (*allGather_)(const void*, void*, size_t, nccl::DataType, void*, void*);
  void* communicator_ = nullptr;
};

}  // namespace spark::tune
