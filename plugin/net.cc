// The exported network tables: one adapter from every version of NCCL's ABI to the transport.
//
// A listenComm is the transport's ListenerId, a send or receive comm its Connection, and a request its Request.
// Every output is written before anything can fail, since NCCL passes stale values in and closes what it finds.

#include <cstring>
#include <memory>

#include "plugin/table_calls.h"
#include "plugin/thread_owner.h"
#include "spark/failure.h"

namespace spark::inline plugin {
namespace {

using nccl::Result;

static_assert(kHandleBytes == nccl::kHandleBytes && kMaxRequests >= nccl::kMaxRequests);

// One for each communicator.
struct Context {
  int trafficClass = -1;
  uint64_t commId = kNoCommId;
};

Owner ownerOf(void* context) { return context ? reinterpret_cast<Owner>(context) : threadOwner(); }
ListenerId listenerOf(void* listenComm) { return reinterpret_cast<ListenerId>(listenComm); }
int trafficClassIn(const nccl::CommConfig* config) { return config ? config->trafficClass : -1; }
Adjustments adjustmentsFor(void* context) {
  return Process::get().adjustmentsFor(context ? static_cast<Context*>(context)->commId : kNoCommId);
}
Transport& transport() { return Process::get().network().transport; }

// Lifetime and devices.

void start(nccl::Logger logger) {
  Process& process = Process::get();
  process.log().setLogger(logger);
  process.network();
}

Result initV8(nccl::Logger logger) {
  return guarded([&] { start(logger); });
}

Result initV10(nccl::Logger logger, nccl::Profiler) { return initV8(logger); }

template <int kVersion>
Result initWithContext(void** context, uint64_t commId, nccl::CommConfig* config, nccl::Logger logger, nccl::Profiler) {
  *context = nullptr;
  return guarded([&] {
    start(logger);
    // The releases that forget their network plugin are those whose newest ABI is v11.
    if constexpr (kVersion == 11) Process::get().surviveUnload(kDefaultNetwork);
    ClassBeingInitialised::set(trafficClassIn(config));
    *context = new Context{trafficClassIn(config), commId};
  });
}

// After an abort this is the only call that listeners and unfinished connects get.
Result finalize(void* context) {
  const std::unique_ptr<Context> owned(static_cast<Context*>(context));
  return tearDown(context, [&](Transport& started) { started.release(ownerOf(context)); });
}

Result devices(int* count) {
  *count = 0;
  return guarded([&] { *count = static_cast<int>(Process::get().network().devices.size()); });
}

// Connections.

// A listener takes callers on any port, so `device` means nothing here.
Result listen(void* context, int /*device*/, void* handle, void** listenComm) {
  *listenComm = nullptr;
  std::memset(handle, 0, kHandleBytes);
  return guarded([&] {
    Process::get().requireGoodSettings();
    HandleBytes bytes{};
    const Homes homes = adjustmentsFor(context).smallOnOneHalf ? Homes::kOnFirstLink : Homes::kInTurn;
    *listenComm = reinterpret_cast<void*>(transport().listen(ownerOf(context), bytes, homes));
    std::memcpy(handle, bytes.data(), bytes.size());
  });
}

Result listenV8(int device, void* handle, void** listenComm) { return listen(nullptr, device, handle, listenComm); }

Result connectAs(void* context, int trafficClass, int device, const void* handle, void** sendComm) {
  *sendComm = nullptr;
  return guarded([&] {
    Process::get().requireGoodSettings();
    Process::get().noteConnection();
    HandleBytes bytes;
    std::memcpy(bytes.data(), handle, bytes.size());
    *sendComm = transport().connect(bytes, {.owner = ownerOf(context),
                                            .preferredHalf = deviceAt(device).half,
                                            .trafficClass = trafficClass,
                                            .stripeThreshold = adjustmentsFor(context).stripeThreshold});
  });
}

Result connect(void* context, int device, void* handle, void** sendComm, nccl::DeviceHandle**) {
  const int trafficClass = context ? static_cast<Context*>(context)->trafficClass : -1;
  return connectAs(context, trafficClass, device, handle, sendComm);
}

Result connectV8(int device, void* handle, void** sendComm, nccl::DeviceHandle**) {
  return connect(nullptr, device, handle, sendComm, nullptr);
}

Result connectV10(int device, nccl::CommConfig* config, void* handle, void** sendComm, nccl::DeviceHandle**) {
  return connectAs(nullptr, trafficClassIn(config), device, handle, sendComm);
}

Result accept(void* listenComm, void** recvComm, nccl::DeviceHandle**) {
  *recvComm = nullptr;
  return guarded([&] { *recvComm = transport().accept(listenerOf(listenComm)); });
}

Result closeConnection(void* comm) {
  return tearDown(comm, [&](Transport& started) { started.close(static_cast<Connection*>(comm)); });
}

Result closeListen(void* listenComm) {
  return tearDown(listenComm, [&](Transport& started) { started.closeListener(listenerOf(listenComm)); });
}

// Memory.

Result regMr(void* comm, void* data, size_t bytes, int type, void** memory) {
  *memory = nullptr;
  return guarded([&] {
    requireHostMemory(type);
    *memory = transport().registerMemory(static_cast<Connection*>(comm), data, bytes);
  });
}

Result deregMr(void* comm, void* memory) {
  return tearDown(memory, [&](Transport& started) {
    started.deregisterMemory(static_cast<Connection*>(comm), static_cast<Registration*>(memory));
  });
}

// The data path. Tags only choose among the buffers of one receive, and ours have one buffer each.

Result isend(void* comm, void* data, size_t bytes, int /*tag*/, void* memory, void* /*profiler*/, void** request) {
  *request = nullptr;
  return guarded(
      [&] { *request = postSend(*static_cast<Connection*>(comm), data, bytes, static_cast<Registration*>(memory)); });
}

// Overwrites NCCL's offer to skip the completion: recovery needs every receive to finish properly.
template <class Size>
Result irecv(void* comm, int count, void** data, Size* sizes, int* /*tags*/, void** memories, void** request) {
  *request = nullptr;
  return guarded([&] {
    if (count != 1) [[unlikely]]
      throw Failure(Failure::Kind::kUsage, "NCCL grouped receives, but the plugin takes one buffer at a time");
    *request = postReceive(*static_cast<Connection*>(comm), *data, static_cast<size_t>(*sizes),
                           static_cast<Registration*>(*memories));
  });
}

template <class Size>
Result isendV8(void* comm, void* data, Size bytes, int tag, void* memory, void** request) {
  return isend(comm, data, static_cast<size_t>(bytes), tag, memory, nullptr, request);
}

Result irecvV10(void* comm, int count, void** data, size_t* sizes, int* tags, void** memories, void** /*profilers*/,
                void** request) {
  return irecv(comm, count, data, sizes, tags, memories, request);
}

Result test(void* request, int* done, int* sizes) {
  *done = 0;
  return guarded([&] {
    size_t bytes;
    if (!testRequest(*static_cast<Request*>(request), bytes)) return;
    *done = 1;
    if (sizes) *sizes = static_cast<int>(bytes);
  });
}

// Host memory needs no flush.
Result iflush(void*, int, void**, int*, void**, void** request) {
  *request = nullptr;
  return Result::kSuccess;
}

// What is left null is optional. Without makeVDevice, NCCL cannot fuse two ports into one device.
template <class Table, int kVersion>
constexpr Table makeTable() {
  Table table{};
  table.name = kPluginName;
  table.devices = devices;
  table.getProperties = getProperties;
  table.accept = accept;
  table.regMr = regMr;
  table.deregMr = deregMr;
  table.iflush = iflush;
  table.test = test;
  table.closeSend = table.closeRecv = closeConnection;
  table.closeListen = closeListen;

  if constexpr (kVersion <= 9) {
    table.init = initV8;
    table.listen = listenV8;
    table.connect = connectV8;
    table.isend = isendV8;
    table.irecv = irecv;
  } else {
    table.isend = isend;
    table.irecv = irecvV10;
  }
  if constexpr (kVersion == 10) {
    table.init = initV10;
    table.listen = listenV8;
    table.connect = connectV10;
  }
  if constexpr (kVersion >= 11) {
    table.init = initWithContext<kVersion>;
    table.listen = listen;
    table.connect = connect;
    table.finalize = finalize;
  }
  return table;
}

}  // namespace

extern "C" {
[[gnu::visibility("default")]] constinit nccl::NetV8 ncclNetPlugin_v8 = makeTable<nccl::NetV8, 8>();
[[gnu::visibility("default")]] constinit nccl::NetV9 ncclNetPlugin_v9 = makeTable<nccl::NetV9, 9>();
[[gnu::visibility("default")]] constinit nccl::NetV10 ncclNetPlugin_v10 = makeTable<nccl::NetV10, 10>();
[[gnu::visibility("default")]] constinit nccl::NetV11 ncclNetPlugin_v11 = makeTable<nccl::NetV11, 11>();
[[gnu::visibility("default")]] constinit nccl::NetV12 ncclNetPlugin_v12 = makeTable<nccl::NetV12, 12>();
}

}  // namespace spark::inline plugin
