// One rank's GPU, stream and communicator.
#pragma once

#include <cuda_runtime_api.h>
#include <nccl.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "arguments.h"

namespace example {

using Words = std::vector<uint32_t>;

// Both throw std::runtime_error, naming what was being done.
void check(cudaError_t result, const char* doing);
void check(ncclResult_t result, const char* doing);

// Differs by rank, position and round, so that stale or misplaced data cannot pass.
uint32_t pattern(int rank, size_t index, uint64_t round);

struct Place {
  explicit Place(Arguments& arguments);  // reads --rank, --ranks, --root and --timeout

  int ranks;
  int rank;
  std::string root;
  unsigned timeout;
};

class DeviceWords {
 public:
  explicit DeviceWords(size_t count);

  uint32_t* get() const { return memory_.get(); }
  // Both have finished when they return.
  void write(const Words& words);
  Words read(size_t count) const;

 private:
  std::unique_ptr<uint32_t, cudaError_t (*)(void*)> memory_{nullptr, cudaFree};
};

class Session {
 public:
  // Returns once every rank has arrived.
  explicit Session(const Place& place);
  ~Session();

  ncclComm_t comm() const { return comm_; }
  cudaStream_t stream() const { return stream_.get(); }

  // Waits for the stream, and renews the timeout. A network error is thrown, where CUDA alone would wait for ever.
  void wait();
  Words sumOverRanks(const Words& words);

 private:
  unsigned timeout_;
  std::unique_ptr<CUstream_st, cudaError_t (*)(cudaStream_t)> stream_{nullptr, cudaStreamDestroy};
  ncclComm_t comm_ = nullptr;
};

// Calls `run`, and turns what it throws into a message and an exit status.
int runProgram(int argc, char** argv, const char* usage, int (*run)(Arguments&));

}  // namespace example
