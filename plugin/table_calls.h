// What the network tables and the CollNet tables share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "plugin/exception_boundary.h"
#include "plugin/process.h"
#include "plugin/thread_key.h"
#include "spark/failure.h"
#include "spark/text.h"

namespace spark::inline plugin {

// NCCL gives a communicator's traffic class only to the network's init, and then calls CollNet's on the same thread.
class ClassBeingInitialised {
 public:
  // Negative for none.
  static void set(int trafficClass) {
    if (key().set(reinterpret_cast<void*>(intptr_t{std::max(trafficClass, -1)} + 1))) return;
    throw Failure(Failure::Kind::kShortage,
                  Warning(Cause::kOutOfResources, "there is no memory or pthread key left to keep the traffic class",
                          "raise the limit on memory (ulimit -v), or load fewer libraries"));
  }
  static int get() { return static_cast<int>(reinterpret_cast<intptr_t>(key().get()) - 1); }

 private:
  static const ThreadKey& key() {
    static const ThreadKey kKey;
    return kKey;
  }
};

inline const MergedDevice& deviceAt(int index) {
  const std::vector<MergedDevice>& devices = Process::get().network().devices;
  if (index < 0 || static_cast<size_t>(index) >= devices.size())
    throw Failure(Failure::Kind::kUsage, format("NCCL asked for device %d, but there are %zu", index, devices.size()));
  return devices[static_cast<size_t>(index)];
}

inline void requireHostMemory(int type) {
  if (type != nccl::kHostPointer)
    throw Failure(Failure::Kind::kUsage, "NCCL asked to register GPU memory, but only host memory is supported");
}

// NCCL tears down null after a failure, and a forked child may tear down what it inherited. Neither starts a transport.
template <class Step>
nccl::Result tearDown(const void* object, Step step) {
  return guarded([&] {
    if (Transport* started = object ? Process::startedTransport() : nullptr) step(*started);
  });
}

template <class Properties>
nccl::Result getProperties(int index, Properties* properties) {
  constexpr int kMaxComms = 65536;  // NCCL only stores it
  std::memset(properties, 0, sizeof *properties);
  return guarded([&] {
    const MergedDevice& device = deviceAt(index);
    // pciPath stays null: NCCL would cap the device at the speed of that one half's link.
    properties->name = device.name.c_str();
    properties->guid = device.guid;
    properties->ptrSupport = nccl::kHostPointer;
    properties->speed = device.speedMbps;
    properties->port = device.portNumber;
    properties->maxComms = kMaxComms;
    properties->maxRecvs = 1;
    if constexpr (requires { properties->vProps; }) {
      properties->vProps = {.ndevs = 1, .devs = {index}};
      properties->maxP2pBytes = properties->maxCollBytes = kMaxMessageBytes;
    }
    if constexpr (requires { properties->maxMultiRequestSize; }) properties->maxMultiRequestSize = 1;
    if constexpr (requires { properties->railId; }) properties->railId = properties->planeId = nccl::kNoRailOrPlane;
  });
}

}  // namespace spark::inline plugin
