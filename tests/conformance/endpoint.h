// One end of an RC connection, made with whichever libibverbs the program was given.
#pragma once

#include <infiniband/verbs.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace spark::conformance {

constexpr unsigned kWritable = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
constexpr uint32_t kDepth = 16;
constexpr size_t kBufferBytes = 256 << 10;
constexpr std::chrono::milliseconds kPatience{30000};

template <typename Object>
using Owned = std::unique_ptr<Object, int (*)(Object*)>;

// What the other end needs to know.
struct Card {
  ibv_gid gid;
  uint16_t lid;
  uint32_t qpNumber;
  uint32_t key;
  uint64_t address;
};

struct Retries {
  uint8_t timeout = 20;
  uint8_t count = 7;
  uint8_t notReady = 7;
};

struct Write {
  uint64_t id = 0;
  uint32_t bytes = 0;
  uint32_t offset = 0;  // in both buffers
  std::optional<uint32_t> immediate;
  unsigned flags = IBV_SEND_SIGNALED;
};

// Throws std::runtime_error where a call that must work fails.
class Endpoint {
 public:
  // The QP is left in RESET.
  explicit Endpoint(const std::string& deviceName, uint32_t gidIndex = 0);

  void registerBuffer(unsigned access);
  Card card() const;
  int toInit(unsigned access = IBV_ACCESS_REMOTE_WRITE);
  int toReadyToReceive(const Card& other);
  int toReadyToSend(Retries retries = {});
  int toState(ibv_qp_state wanted);
  // Through all three; returns the first error.
  int connect(const Card& other, Retries retries = {});

  int post(const Write& write);
  int postReceive(uint64_t id);
  std::optional<ibv_wc> await(std::chrono::milliseconds patience = kPatience);
  // The next completion, which must come.
  ibv_wc next();
  std::optional<ibv_async_event> awaitEvent(std::chrono::milliseconds patience = kPatience);

  ibv_qp_state state() const;
  ibv_port_attr port() const;
  std::vector<ibv_gid_entry> gids() const;
  bool isSoftRoce() const;

  uint32_t gid;
  Card remote{};
  ibv_qp_cap capacity{};
  std::vector<uint8_t> buffer = std::vector<uint8_t>(kBufferBytes);
  Owned<ibv_context> context{nullptr, ibv_close_device};
  Owned<ibv_pd> pd{nullptr, ibv_dealloc_pd};
  Owned<ibv_mr> mr{nullptr, ibv_dereg_mr};
  Owned<ibv_cq> cq{nullptr, ibv_destroy_cq};
  Owned<ibv_qp> qp{nullptr, ibv_destroy_qp};
};

}  // namespace spark::conformance
