// Succeeds if CUDA can open a GPU; otherwise prints why not.
#include <cuda_runtime_api.h>

#include <cstdio>

int main() {
  const cudaError_t result = cudaSetDevice(0);
  if (result == cudaSuccess) return 0;
  int driver = 0;
  cudaDriverGetVersion(&driver);
  std::puts(driver == 0 ? "no CUDA driver is installed" : cudaGetErrorString(result));
  return 1;
}
