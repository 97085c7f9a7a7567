// Calls a network table of any version the way NCCL does, traps included: every output arrives holding something stale.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

#include "spark/nccl_abi.h"

namespace spark::contract {

inline constexpr int kOldestNetVersion = 8;
inline constexpr int kNewestNetVersion = 12;

using Handle = std::array<std::byte, nccl::kHandleBytes>;

// A call returned an error. A call that breaks the contract throws std::logic_error instead.
struct NetError : std::runtime_error {
  NetError(const std::string& call, nccl::Result code)
      : std::runtime_error(call + " returned " + std::to_string(static_cast<int>(code))), result(code) {}

  nccl::Result result;
};

// One communicator's use of a table: made by init and, from v11, ended by finalize. It keeps no other state, so threads
// may share one. No call waits.
class NetDriver {
 public:
  virtual ~NetDriver() = default;

  virtual std::string name() const = 0;
  virtual int devices() = 0;
  // What an older version lacks is 0.
  virtual nccl::PropertiesV12 properties(int device) = 0;

  virtual void* listen(int device, Handle& handle) = 0;
  // Both give null until the connection is ready.
  virtual void* connect(int device, Handle& handle) = 0;
  virtual void* accept(void* listenComm) = 0;

  virtual void* regMr(void* comm, void* data, size_t bytes, int type = nccl::kHostPointer) = 0;
  virtual void deregMr(void* comm, void* memory) = 0;

  // Both give null to be tried again.
  virtual void* isend(void* sendComm, void* data, size_t bytes, void* memory) = 0;
  virtual void* irecv(void* recvComm, void* data, size_t bytes, void* memory, bool optionalCompletion = false) = 0;
  // The size of the message, once it is done.
  virtual std::optional<size_t> test(void* request) = 0;
  virtual bool testWithoutSize(void* request) = 0;
  virtual void* iflush(void* recvComm, void* data, size_t bytes, void* memory) = 0;

  virtual void closeSend(void* sendComm) = 0;
  virtual void closeRecv(void* recvComm) = 0;
  virtual void closeListen(void* listenComm) = 0;
};

struct DriverOptions {
  nccl::Logger logger = nullptr;  // null for one that says nothing
  int trafficClass = -1;
};

// Opens `library` as NCCL does, for good, and finds an exported table. Throws std::runtime_error if it cannot.
const void* findTable(const std::string& library, const std::string& symbol);

std::unique_ptr<NetDriver> driveTable(const void* table, int version, const DriverOptions& options = {});
std::unique_ptr<NetDriver> drivePlugin(const std::string& library, int version, const DriverOptions& options = {});

}  // namespace spark::contract
