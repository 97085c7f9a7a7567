#include "tests/contract/net_driver.h"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstring>

namespace spark::contract {
namespace {

constexpr int kStaleByte = 0xa5;
constexpr int kStaleInt = -0x5a5a5a5b;
char staleObject;
void* const kStale = &staleObject;

void check(const char* call, nccl::Result result) {
  if (result != nccl::Result::kSuccess) throw NetError(call, result);
}

void require(bool kept, const char* call, const char* breach) {
  if (!kept) throw std::logic_error(std::string(call) + " " + breach);
}

// For a call that hands back a pointer. NCCL would close or test whatever it finds there, even after an error.
template <class Call>
void* output(const char* name, Call call, void* onEntry = kStale) {
  void* pointer = onEntry;
  const nccl::Result result = call(&pointer);
  require(pointer != onEntry, name, "left its output unwritten");
  require(result == nccl::Result::kSuccess || !pointer, name, "gave both an error and a result");
  check(name, result);
  return pointer;
}

void sayNothing(nccl::LogLevel, unsigned long, const char*, int, const char*, ...) {}

uint64_t nextCommId() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

template <class Properties>
nccl::PropertiesV12 widen(const Properties& from) {
  nccl::PropertiesV12 to{from.name, from.pciPath, from.guid, from.ptrSupport, from.regIsGlobal};
  to.speed = from.speed;
  to.port = from.port;
  to.latency = from.latency;
  to.maxComms = from.maxComms;
  to.maxRecvs = from.maxRecvs;
  to.netDeviceType = from.netDeviceType;
  to.netDeviceVersion = from.netDeviceVersion;
  if constexpr (requires { from.vProps; }) {
    to.forceFlush = from.forceFlush;
    to.vProps.ndevs = from.vProps.ndevs;
    std::copy(std::begin(from.vProps.devs), std::end(from.vProps.devs), to.vProps.devs);
    to.maxP2pBytes = from.maxP2pBytes;
    to.maxCollBytes = from.maxCollBytes;
  }
  if constexpr (requires { from.maxMultiRequestSize; }) to.maxMultiRequestSize = from.maxMultiRequestSize;
  if constexpr (requires { from.railId; }) {
    to.railId = from.railId;
    to.planeId = from.planeId;
  }
  return to;
}

template <class Properties>
nccl::PropertiesV12 readProperties(nccl::GetProperties<Properties> getProperties, int device) {
  Properties properties;
  std::memset(&properties, kStaleByte, sizeof properties);
  check("getProperties", getProperties(device, &properties));
  return widen(properties);
}

template <class Table, int kVersion>
class Driver final : public NetDriver {
 public:
  Driver(const void* table, const DriverOptions& options)
      : table_(*static_cast<const Table*>(table)), config_{options.trafficClass} {
    const nccl::Logger logger = options.logger ? options.logger : sayNothing;
    if constexpr (kVersion >= 11) {
      nccl::CommConfig temporary = config_;
      check("init", table_.init(&context_, nextCommId(), &temporary, logger, nullptr));
    } else if constexpr (kVersion == 10) {
      check("init", table_.init(logger, nullptr));
    } else {
      check("init", table_.init(logger));
    }
  }

  ~Driver() override {
    if constexpr (kVersion >= 11) table_.finalize(context_);
  }

  std::string name() const override { return table_.name; }

  int devices() override {
    int count = kStaleInt;
    check("devices", table_.devices(&count));
    return count;
  }

  nccl::PropertiesV12 properties(int device) override { return readProperties(table_.getProperties, device); }

  void* listen(int device, Handle& handle) override {
    return output("listen", [&](void** comm) {
      if constexpr (kVersion >= 11) {
        return table_.listen(context_, device, handle.data(), comm);
      } else {
        return table_.listen(device, handle.data(), comm);
      }
    });
  }

  void* connect(int device, Handle& handle) override {
    return output("connect", [&](void** comm) {
      if constexpr (kVersion >= 11) {
        return table_.connect(context_, device, handle.data(), comm, nullptr);
      } else if constexpr (kVersion == 10) {
        return table_.connect(device, &config_, handle.data(), comm, nullptr);
      } else {
        return table_.connect(device, handle.data(), comm, nullptr);
      }
    });
  }

  void* accept(void* listenComm) override {
    return output("accept", [&](void** comm) { return table_.accept(listenComm, comm, nullptr); });
  }

  void* regMr(void* comm, void* data, size_t bytes, int type) override {
    return output("regMr", [&](void** memory) { return table_.regMr(comm, data, bytes, type, memory); });
  }

  void deregMr(void* comm, void* memory) override { check("deregMr", table_.deregMr(comm, memory)); }

  void* isend(void* sendComm, void* data, size_t bytes, void* memory) override {
    return output("isend", [&](void** request) {
      if constexpr (kVersion >= 10) {
        return table_.isend(sendComm, data, bytes, 0, memory, nullptr, request);
      } else {
        return table_.isend(sendComm, data, static_cast<Size>(bytes), 0, memory, request);
      }
    });
  }

  void* irecv(void* recvComm, void* data, size_t bytes, void* memory, bool optionalCompletion) override {
    auto size = static_cast<Size>(bytes);
    int tag = 0;
    const auto call = [&](void** request) {
      if constexpr (kVersion >= 10) {
        void* profilerHandle = nullptr;
        return table_.irecv(recvComm, 1, &data, &size, &tag, &memory, &profilerHandle, request);
      } else {
        return table_.irecv(recvComm, 1, &data, &size, &tag, &memory, request);
      }
    };
    return output("irecv", call, optionalCompletion ? reinterpret_cast<void*>(nccl::kOptionalCompletion) : kStale);
  }

  std::optional<size_t> test(void* request) override {
    std::array<int, 2> sizes{kStaleInt, kStaleInt};
    if (!isDone(request, sizes.data())) return std::nullopt;
    require(sizes[0] >= 0 && sizes[1] == kStaleInt, "test", "did not write exactly one size");
    return sizes[0];
  }

  bool testWithoutSize(void* request) override { return isDone(request, nullptr); }

  void* iflush(void* recvComm, void* data, size_t bytes, void* memory) override {
    auto size = static_cast<int>(bytes);
    return output("iflush", [&](void** request) { return table_.iflush(recvComm, 1, &data, &size, &memory, request); });
  }

  void closeSend(void* sendComm) override { check("closeSend", table_.closeSend(sendComm)); }
  void closeRecv(void* recvComm) override { check("closeRecv", table_.closeRecv(recvComm)); }
  void closeListen(void* listenComm) override { check("closeListen", table_.closeListen(listenComm)); }

 private:
  using Size = std::conditional_t<kVersion == 8, int, size_t>;

  bool isDone(void* request, int* sizes) {
    int done = kStaleInt;
    const nccl::Result result = table_.test(request, &done, sizes);
    require(done == 0 || done == 1, "test", "left `done` unwritten");
    check("test", result);
    return done == 1;
  }

  const Table& table_;
  nccl::CommConfig config_;
  void* context_ = nullptr;
};

}  // namespace

const void* findTable(const std::string& library, const std::string& symbol) {
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  const void* table = handle ? dlsym(handle, symbol.c_str()) : nullptr;
  if (!table) throw std::runtime_error(dlerror());
  return table;
}

std::unique_ptr<NetDriver> driveTable(const void* table, int version, const DriverOptions& options) {
  switch (version) {
    case 8: return std::make_unique<Driver<nccl::NetV8, 8>>(table, options);
    case 9: return std::make_unique<Driver<nccl::NetV9, 9>>(table, options);
    case 10: return std::make_unique<Driver<nccl::NetV10, 10>>(table, options);
    case 11: return std::make_unique<Driver<nccl::NetV11, 11>>(table, options);
    case 12: return std::make_unique<Driver<nccl::NetV12, 12>>(table, options);
    default: throw std::invalid_argument("no driver for version " + std::to_string(version) + "; use 8 to 12");
  }
}

std::unique_ptr<NetDriver> drivePlugin(const std::string& library, int version, const DriverOptions& options) {
  return driveTable(findTable(library, "ncclNetPlugin_v" + std::to_string(version)), version, options);
}

}  // namespace spark::contract
