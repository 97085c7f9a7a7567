// Copies into a receive buffer that a GPU may be polling for LL or LL128 flags.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace spark {

inline constexpr size_t kFlagWordBytes = sizeof(uint64_t);

// Copies `bytes` to `offset` in `buffer`. Both are multiples of kFlagWordBytes, except at the end of a message.
// LL needs each word whole; LL128 needs the last word of each 128 bytes to follow the others.
inline void copyInFlagOrder(std::byte* buffer, size_t offset, const std::byte* from, size_t bytes) {
  constexpr size_t kLineBytes = 128;
  size_t done = 0;
  // A buffer that is not aligned holds no flags.
  if (reinterpret_cast<uintptr_t>(buffer) % kFlagWordBytes == 0) {
    for (; done + kFlagWordBytes <= bytes; done += kFlagWordBytes) {
      uint64_t word = 0;
      std::memcpy(&word, from + done, sizeof word);
      auto* to = reinterpret_cast<uint64_t*>(buffer + offset + done);
      if ((offset + done) % kLineBytes == kLineBytes - kFlagWordBytes) {
        __atomic_store_n(to, word, __ATOMIC_RELEASE);  // orders the line's data before its flag
      } else {
        __atomic_store_n(to, word, __ATOMIC_RELAXED);
      }
    }
  }
  if (done < bytes) std::memcpy(buffer + offset + done, from + done, bytes - done);
}

}  // namespace spark
