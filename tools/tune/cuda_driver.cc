#include "tools/tune/cuda_driver.h"

#include <array>

#include "spark/text.h"

namespace spark::tune {
namespace {

constexpr int kCudaNotReady = 600;
constexpr unsigned kNonBlockingStream = 1;
constexpr int kCaptureThisThread = 1;

}  // namespace

CudaDriver::CudaDriver()
    : library_("libcuda.so.1"),
      recordEvent_(library_.find<int(void*, void*)>("cuEventRecord")),
      launchGraph_(library_.find<int(void*, void*)>("cuGraphLaunch")) {}

// The arguments must have the widths of the driver's own. Its device pointers are as wide as ours.
template <class... Arguments>
int CudaDriver::attempt(const char* name, Arguments... arguments) const {
  return library_.find<int(Arguments...)>(name)(arguments...);
}

template <class... Arguments>
void CudaDriver::call(const char* name, Arguments... arguments) const {
  check(name, attempt(name, arguments...));
}

void CudaDriver::check(const char* name, int result) const {
  if (result == 0) return;
  const char* text = nullptr;
  attempt("cuGetErrorString", result, &text);
  throw Failure(Failure::Kind::kSystem, format("%s: %s (CUDA error %d)", name, text ? text : "unknown", result));
}

CudaDriver::Handle CudaDriver::own(void* object, const char* destroyer) const {
  return {object, library_.find<int(void*)>(destroyer)};
}

// NCCL's own CUDA runtime takes up the context that is current.
void CudaDriver::openGpu() {
  call("cuInit", 0U);
  call("cuDeviceGet", &device_, 0);
  void* context = nullptr;
  call("cuDevicePrimaryCtxRetain", &context, device_);
  call("cuCtxSetCurrent", context);
}

std::string CudaDriver::gpuName() const {
  std::array<char, 128> name{};
  call("cuDeviceGetName", name.data(), static_cast<int>(name.size() - 1), device_);
  return name.data();
}

uint32_t CudaDriver::version() const {
  int version = 0;
  call("cuDriverGetVersion", &version);
  return static_cast<uint32_t>(version);
}

CudaDriver::Handle CudaDriver::allocate(size_t bytes) const {
  void* start = nullptr;
  call("cuMemAlloc_v2", &start, bytes);
  return own(start, "cuMemFree_v2");
}

void CudaDriver::upload(void* to, std::span<const uint16_t> from) const {
  call("cuMemcpyHtoD_v2", to, from.data(), from.size_bytes());
  call("cuCtxSynchronize");
}

void CudaDriver::download(std::span<uint16_t> to, const void* from) const {
  call("cuMemcpyDtoH_v2", to.data(), from, to.size_bytes());
}

void CudaDriver::fill(void* start, uint8_t value, size_t bytes) const {
  call("cuMemsetD8_v2", start, value, bytes);
  call("cuCtxSynchronize");
}

CudaDriver::Handle CudaDriver::makeStream() const {
  void* stream = nullptr;
  call("cuStreamCreate", &stream, kNonBlockingStream);
  return own(stream, "cuStreamDestroy_v2");
}

bool CudaDriver::idle(void* stream) const {
  const int result = attempt("cuStreamQuery", stream);
  if (result != kCudaNotReady) check("cuStreamQuery", result);
  return result == 0;
}

CudaDriver::Handle CudaDriver::makeEvent() const {
  void* event = nullptr;
  call("cuEventCreate", &event, 0U);
  return own(event, "cuEventDestroy_v2");
}

void CudaDriver::record(void* event, void* stream) const { check("cuEventRecord", recordEvent_(event, stream)); }

Duration CudaDriver::between(void* firstEvent, void* secondEvent) const {
  float milliseconds = 0;
  call("cuEventElapsedTime", &milliseconds, firstEvent, secondEvent);
  return std::chrono::duration_cast<Duration>(std::chrono::duration<float, std::milli>(milliseconds));
}

CudaDriver::Handle CudaDriver::capture(void* stream, const std::function<void()>& work) const {
  call("cuStreamBeginCapture_v2", stream, kCaptureThisThread);
  work();
  void* object = nullptr;
  call("cuStreamEndCapture", stream, &object);
  const Handle graph = own(object, "cuGraphDestroy");
  call("cuGraphInstantiateWithFlags", &object, graph.get(), uint64_t{0});
  return own(object, "cuGraphExecDestroy");
}

void CudaDriver::launch(void* graph, void* stream) const { check("cuGraphLaunch", launchGraph_(graph, stream)); }

}  // namespace spark::tune
