#include "tests/fabric/model/placement.h"

#include <cstring>
#include <numeric>

namespace spark::fabric {
namespace {

constexpr uint32_t kLineBytes = 128;
constexpr uint32_t kWordBytes = sizeof(uint64_t);

// ThreadSanitizer keeps a clock for each word that is released, so there only a long burst's last line is.
#ifdef __SANITIZE_THREAD__
constexpr bool kUnderTsan = true;
#else
constexpr bool kUnderTsan = false;
#endif

// With kOrder release, each store orders the ones below it before an acquire load that sees it.
template <int kOrder>
void storeAscending(std::byte* to, const std::byte* from, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    if (bytes - done >= kWordBytes && reinterpret_cast<uintptr_t>(to + done) % kWordBytes == 0) {
      uint64_t word = 0;
      std::memcpy(&word, from + done, kWordBytes);
      __atomic_store_n(reinterpret_cast<uint64_t*>(to + done), word, kOrder);
      done += kWordBytes;
    } else {
      __atomic_store_n(reinterpret_cast<uint8_t*>(to + done), static_cast<uint8_t>(from[done]), kOrder);
      ++done;
    }
  }
}

}  // namespace

Placement::Placement(Half& half, const MemoryRegion& region, Packet packet, uint64_t number)
    : key(region.rkey),
      relaxed(region.relaxed()),
      serial(number),
      half_(half),
      packet_(std::move(packet)),
      pieceBytes_(packet_.writeLength < kLineBytes ? kWordBytes : kLineBytes),
      pieces_(packetCount(packet_.payload.size(), pieceBytes_)) {
  if (!relaxed) return;
  Random& random = half.node.fabric.random;
  next_ = random.below(pieces_);
  stride_ = 1 + random.below(pieces_);
  while (std::gcd(stride_, pieces_) != 1) ++stride_;
}

Duration Placement::spread() const {
  Fabric& fabric = half_.node.fabric;
  if (!relaxed) return fabric.jitter();
  return (pieceBytes_ == kWordBytes ? fabric.timing.relaxedWords : fabric.timing.relaxedLines) + fabric.jitter();
}

void Placement::step() { placeUpTo(pieces_ * ++steps_ / kSteps); }

void Placement::placeUpTo(uint32_t count) {
  if (count <= placed_) return;
  const Fabric& fabric = half_.node.fabric;
  const uintptr_t address = packet_.writeAddress + packet_.offset;
  const size_t length = packet_.payload.size();
  for (; placed_ < count; ++placed_, next_ = (next_ + stride_) % pieces_) {
    const size_t offset = size_t{next_} * pieceBytes_;
    const size_t bytes = std::min<size_t>(pieceBytes_, length - offset);
    std::byte* to = reinterpret_cast<std::byte*>(address) + offset;
    const std::byte* from = &packet_.payload[offset];
    if (!fabric.timing.concurrent) {
      std::memcpy(to, from, bytes);
    } else if (relaxed || (kUnderTsan && length > kLineBytes && offset + bytes < length)) {
      storeAscending<__ATOMIC_RELAXED>(to, from, bytes);
    } else {
      storeAscending<__ATOMIC_RELEASE>(to, from, bytes);
    }
  }
  if (fabric.onWrite)
    fabric.onWrite({half_.node, half_, address, length, packet_.writeAddress, packet_.writeLength, relaxed, finished(),
                    fabric.now()});
}

}  // namespace spark::fabric
