// With LD_PRELOAD, runs an ordinary CUDA and NCCL program on the stand-in. STANDIN_NCCL names the release's folder.
#include <cstdint>
#include <cstdlib>

#include "tests/nccl/standin/cuda.h"
#include "tests/nccl/standin/fail.h"
#include "tests/nccl/standin/kernel.h"
#include "tests/nccl/standin/library.h"

namespace spark::standin {
namespace {

// Every argument of these functions is an integer or a pointer, and surplus ones are harmless.
using Word = uintptr_t;

void loadOnce() {
  [[maybe_unused]] static const bool loaded = [] {
    const char* folder = std::getenv("STANDIN_NCCL");
    if (!folder) fail("set STANDIN_NCCL to a folder that tests/nccl/prepare printed");
    loadNccl(folder);
    return true;
  }();
}

int callCuda(const char* name, Word a, Word b, Word c, Word d) {
  loadOnce();
  return reinterpret_cast<int (*)(Word, Word, Word, Word)>(findCudaFunction(name))(a, b, c, d);
}

// The stand-in has no streams, so each kernel is finished before the next is launched.
int launchAndFinish(const char* name, Word a, Word b, Word c, Word d, Word e, Word f, Word g) {
  const int result = callNccl(name, a, b, c, d, e, f, g);
  runKernels([](double) { return false; });  // the program's own timeout bounds this
  return result;
}

}  // namespace

#define EXPORT extern "C" __attribute__((visibility("default")))
#define CUDA_FUNCTION(name) \
  EXPORT int name(Word a, Word b, Word c, Word d) { return callCuda(#name, a, b, c, d); }
#define NCCL_LAUNCH(name)                                                   \
  EXPORT int name(Word a, Word b, Word c, Word d, Word e, Word f, Word g) { \
    return launchAndFinish(#name, a, b, c, d, e, f, g);                     \
  }

CUDA_FUNCTION(cudaSetDevice)
CUDA_FUNCTION(cudaMalloc)
CUDA_FUNCTION(cudaFree)
CUDA_FUNCTION(cudaMemcpy)
CUDA_FUNCTION(cudaStreamCreateWithFlags)
CUDA_FUNCTION(cudaStreamDestroy)
CUDA_FUNCTION(cudaStreamQuery)
CUDA_FUNCTION(cudaStreamSynchronize)
NCCL_LAUNCH(ncclAllReduce)
NCCL_LAUNCH(ncclAllGather)
NCCL_LAUNCH(ncclGroupEnd)

}  // namespace spark::standin
