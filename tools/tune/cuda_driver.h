// The few calls of the CUDA driver that timing a collective needs, on the first GPU.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "spark/clock.h"
#include "tools/tune/shared_library.h"

namespace spark::tune {

// Every call throws Failure. All must come from one thread.
class CudaDriver {
 public:
  using Handle = std::unique_ptr<void, std::function<void(void*)>>;

  // Only loads it.
  CudaDriver();
  void openGpu();

  std::string gpuName() const;
  uint32_t version() const;

  Handle allocate(size_t bytes) const;
  // These three have finished when they return.
  void upload(void* to, std::span<const uint16_t> from) const;
  void download(std::span<uint16_t> to, const void* from) const;
  void fill(void* start, uint8_t value, size_t bytes) const;

  Handle makeStream() const;
  bool idle(void* stream) const;
  Handle makeEvent() const;
  void record(void* event, void* stream) const;
  Duration between(void* firstEvent, void* secondEvent) const;

  // A graph, ready to launch, of what `work` puts on the stream.
  Handle capture(void* stream, const std::function<void()>& work) const;
  void launch(void* graph, void* stream) const;

 private:
  template <class... Arguments>
  int attempt(const char* name, Arguments... arguments) const;
  template <class... Arguments>
  void call(const char* name, Arguments... arguments) const;
  void check(const char* name, int result) const;
  Handle own(void* object, const char* destroyer) const;

  SharedLibrary library_;
  // Found once, since they are called while the clock runs.
  int (*recordEvent_)(void*, void*);
  int (*launchGraph_)(void*, void*);
  int device_ = 0;
};

}  // namespace spark::tune
