// What travels between two QPs: a burst of consecutive RoCE packets of one write, or an answer to one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "spark/address.h"

namespace spark::fabric {

constexpr uint32_t kBurstBytes = 32 << 10;
constexpr uint32_t kPsnMask = 0xffffff;

// How far `psn` lies ahead of `base` in 24-bit arithmetic; negative if behind.
inline int32_t psnDistance(uint64_t base, uint64_t psn) { return static_cast<int32_t>((psn - base) << 8) >> 8; }

inline uint32_t packetCount(uint64_t bytes, uint32_t mtu) { return bytes == 0 ? 1 : (bytes + mtu - 1) / mtu; }

// Holds no pointer, so that the drop-in can send it to another process.
struct PacketHeader {
  enum class Kind : uint8_t { kWrite, kAck, kSequenceNak, kNotReadyNak, kAccessNak, kInvalidNak };

  Kind kind = Kind::kWrite;
  bool hasImmediate = false;
  uint8_t rnrTimer = 0;
  uint16_t vlan = 0;
  uint32_t node = 0;  // the receiver, as are the next three
  uint32_t half = 0;
  uint32_t qpNumber = 0;
  Gid gid;
  uint32_t psn = 0;  // of a write's first packet; in an answer, the one that the responder expects next
  uint32_t mtu = 0;
  uint32_t key = 0;
  uint32_t immediate = 0;
  uint64_t writeAddress = 0;
  uint32_t writeLength = 0;
  uint32_t offset = 0;  // of this burst in the write
};

struct Packet : PacketHeader {
  std::vector<std::byte> payload;
};

}  // namespace spark::fabric
