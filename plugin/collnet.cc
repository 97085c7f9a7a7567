// The exported CollNet tables: one adapter from every version of NCCL's ABI to the one-step all-reduce.
//
// The job hangs if `listen`, `connect` or `regMr` fails on one rank. So they succeed, and `reduceSupport` declines.

#include <algorithm>
#include <atomic>
#include <memory>
#include <thread>

#include "collective/all_reduce.h"
#include "collective/group_setup.h"
#include "plugin/table_calls.h"
#include "plugin/thread_owner.h"

namespace spark::inline plugin {
namespace collnet {
namespace {

using nccl::Result;

constexpr Duration kSetupPollGap = 200us;

struct Listener {
  ListenerId id = 0;  // 0 if it could not be made
  int trafficClass = -1;
};

// NCCL does not say which communicator `reduceSupport` is about, so it declines while any has no all-reduce.
constinit std::atomic<int> communicatorsWithout = 0;

// Null where it was declined.
using CollComm = std::unique_ptr<AllReduce>;
// For every communicator that was declined before it had one of its own.
constinit CollComm noCollComm;

CollComm& allReduceOf(void* collComm) { return *static_cast<CollComm*>(collComm); }

std::optional<Element> elementOf(nccl::DataType type, nccl::Reduction reduction) {
  if (reduction != nccl::Reduction::kSum) return std::nullopt;
  switch (type) {
    case nccl::DataType::kInt32:
    case nccl::DataType::kUint32: return Element::kInt32;
    case nccl::DataType::kFloat16: return Element::kFloat16;
    case nccl::DataType::kFloat32: return Element::kFloat32;
    case nccl::DataType::kBfloat16: return Element::kBfloat16;
  }
  return std::nullopt;
}

// Where the reason has a fix of its own, that is the better one.
void warnOfTheRing(const std::string& why, const std::string& fix = kNoFix) {
  Process::get().log().alertOnce(
      {Cause::kCollNetUnused, "the one-step all-reduce (CollNet) is not used, so NCCL uses its ring: " + why,
       fix.empty() ? "unset NCCL_COLLNET_ENABLE on every host, unless you can remove that reason" : fix});
}

// Runs a step of set-up. Its failure is a warning, since the job goes on.
template <class Step>
void orUseTheRing(Step step) noexcept {
  guarded([&] {
    try {
      step();
    } catch (const Failure& failure) {
      warnOfTheRing(failure.warning().problem, failure.warning().fix);
    }
  });
}

Result initV10(nccl::Logger) { return Result::kSuccess; }

// The context is only the traffic class, since NCCL does not finalize a CollNet that has no device.
Result initWithContext(void** context, uint64_t /*commId*/, nccl::Logger) {
  *context = reinterpret_cast<void*>(intptr_t{ClassBeingInitialised::get()} + 2);
  return Result::kSuccess;
}

Result finalize(void* /*context*/) { return Result::kSuccess; }

// With no device NCCL forgets the table. One is enough for any number of ports, and so all ranks have the same count.
Result devices(int* count) {
  *count = 0;
  return guarded([&] { *count = Process::get().offersCollNet() ? 1 : 0; });
}

Result listen(void* context, int /*device*/, void* handle, void** listenComm) {
  *listenComm = nullptr;
  std::memset(handle, 0, kHandleBytes);
  orUseTheRing([&] {
    Process::get().requireGoodSettings();
    auto listener = std::make_unique<Listener>();
    if (context != nullptr) listener->trafficClass = static_cast<int>(reinterpret_cast<intptr_t>(context) - 2);
    HandleBytes bytes{};
    listener->id = Process::get().network().transport.listen(threadOwner(), bytes, Homes::kOnFirstLink);
    std::memcpy(handle, bytes.data(), bytes.size());
    *listenComm = listener.release();
  });
  return Result::kSuccess;
}

Result listenV10(int device, void* handle, void** listenComm) { return listen(nullptr, device, handle, listenComm); }

Result closeListen(void* listenComm) {
  const std::unique_ptr<Listener> listener(static_cast<Listener*>(listenComm));
  return tearDown(listenComm, [&](Transport& started) { started.closeListener(listener->id); });
}

std::unique_ptr<AllReduce> join(const Listener& listener, std::span<void* const> handles, size_t rank) {
  Transport& transport = Process::get().network().transport;
  std::vector<HandleBytes> copies(handles.size());
  for (size_t index = 0; index < handles.size(); index++)
    std::memcpy(copies[index].data(), handles[index], kHandleBytes);
  const SteadyClock clock;
  GroupSetup setup(transport, listener.id, std::move(copies), rank, listener.trafficClass, clock.now());
  for (;; std::this_thread::sleep_for(kSetupPollGap))
    if (std::optional<Group> group = setup.advance(clock.now())) {
      Process::get().log().info(format("one-step all-reduce (CollNet) connected on %zu hosts", handles.size()));
      if (communicatorsWithout != 0) warnOfTheRing("another communicator of this process could not use it");
      return std::make_unique<AllReduce>(transport, std::move(*group));
    }
}

Result connect(void** handles, int ranks, int rank, void* listenComm, void** collComm) {
  *collComm = &noCollComm;
  if (listenComm != nullptr)
    orUseTheRing([&] {
      *collComm = new CollComm(
          join(*static_cast<Listener*>(listenComm), {handles, static_cast<size_t>(ranks)}, static_cast<size_t>(rank)));
    });
  if (!allReduceOf(*collComm)) communicatorsWithout++;
  return Result::kSuccess;
}

Result closeColl(void* collComm) {
  if (collComm == nullptr) return Result::kSuccess;
  if (!allReduceOf(collComm)) communicatorsWithout--;
  return collComm == &noCollComm ? Result::kSuccess
                                 : tearDown(collComm, [&](Transport&) { delete &allReduceOf(collComm); });
}

Result reduceSupport(nccl::DataType type, nccl::Reduction reduction, int* supported) {
  *supported = communicatorsWithout == 0 && elementOf(type, reduction) ? 1 : 0;
  return Result::kSuccess;
}

Result regMr(void* collComm, void* data, size_t bytes, int type, void** memory) {
  *memory = nullptr;
  CollComm& allReduce = allReduceOf(collComm);
  if (!allReduce) return Result::kSuccess;
  orUseTheRing([&] {
    requireHostMemory(type);
    *memory = const_cast<AllReduce::Memory*>(allReduce->registerMemory(data, bytes));
  });
  if (*memory != nullptr) return Result::kSuccess;
  communicatorsWithout++;
  return tearDown(collComm, [&](Transport&) { allReduce.reset(); });
}

Result deregMr(void* collComm, void* memory) {
  return tearDown(memory, [&](Transport&) {
    if (CollComm& allReduce = allReduceOf(collComm))
      allReduce->deregisterMemory(static_cast<AllReduce::Memory*>(memory));
  });
}

Result iallreduce(void* collComm, void* input, void* output, size_t count, nccl::DataType type,
                  nccl::Reduction reduction, void* inputMemory, void* /*outputMemory*/, void** request) {
  *request = nullptr;
  return guarded([&] {
    AllReduce* allReduce = allReduceOf(collComm).get();
    const std::optional<Element> element = elementOf(type, reduction);
    if (allReduce == nullptr || !element)
      throw Failure(Failure::Kind::kUsage,
                    Warning(Cause::kInvalidCall, "NCCL asked for an all-reduce that the plugin had declined",
                            "unset NCCL_COLLNET_ENABLE"));
    *request = allReduce->start(static_cast<std::byte*>(input), static_cast<std::byte*>(output),
                                count * sizeOf(*element), *element, static_cast<AllReduce::Memory*>(inputMemory));
  });
}

// Host memory needs no flush.
Result iflush(void*, void*, int, void*, void** request) {
  *request = nullptr;
  return Result::kSuccess;
}

Result test(void* request, int* done, int* bytes) {
  *done = 0;
  return guarded([&] {
    auto& operation = *static_cast<AllReduce::Operation*>(request);
    if (bytes != nullptr) *bytes = static_cast<int>(operation.bytes);
    *done = operation.owner->test(operation) ? 1 : 0;
  });
}

// The other collectives are null, and the tuner keeps NCCL from them.
template <class Table>
constexpr Table makeTable() {
  Table table{};
  table.name = kPluginName;
  table.devices = devices;
  table.getProperties = getProperties;
  table.connect = connect;
  table.reduceSupport = reduceSupport;
  table.regMr = regMr;
  table.deregMr = deregMr;
  table.iallreduce = iallreduce;
  table.iflush = iflush;
  table.test = test;
  table.closeColl = closeColl;
  table.closeListen = closeListen;
  if constexpr (requires { table.finalize; }) {
    table.init = initWithContext;
    table.listen = listen;
    table.finalize = finalize;
  } else {
    table.init = initV10;
    table.listen = listenV10;
  }
  return table;
}

}  // namespace
}  // namespace collnet

extern "C" {
[[gnu::visibility("default")]] constinit nccl::CollNetV10 ncclCollNetPlugin_v10 =
    collnet::makeTable<nccl::CollNetV10>();
[[gnu::visibility("default")]] constinit nccl::CollNetV11 ncclCollNetPlugin_v11 =
    collnet::makeTable<nccl::CollNetV11>();
[[gnu::visibility("default")]] constinit nccl::CollNetV12 ncclCollNetPlugin_v12 =
    collnet::makeTable<nccl::CollNetV12>();
}

}  // namespace spark::inline plugin
