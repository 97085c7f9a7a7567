// The 128 bytes that NCCL carries from a listener to the rank that connects to it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "spark/warning.h"
#include "transport/api.h"
#include "transport/context/context.h"

namespace spark::inline control {

// These two lead every handle and every call, in every release. From version 3, a handle gives the build's commit next.
inline constexpr uint32_t kMagic = 0x4b525053;  // "SPRK"
inline constexpr uint16_t kProtocolVersion = 5;

struct Handle {
  static constexpr size_t kMaxNameBytes = 24;

  Agreement agreement;
  Identity process;
  ListenerId listener = 0;
  std::string hostName;
  std::vector<Address> addresses;  // best first

  // Which of a route's two paths is to be home. It is the lowest bit of the listener's id, as a handle has no spare
  // byte.
  size_t homePath() const { return listener & 1; }
};

// Cuts the name short, and leaves out the addresses that do not fit.
HandleBytes encodeHandle(const Handle& handle);
// Throws Failure for another transport's handle, or another version's.
Handle decodeHandle(const HandleBytes& bytes);

// Why a rank on `hostName` cannot work with the listener's, in the same words on both; nothing if it can.
std::optional<Warning> disagreement(const std::string& hostName, const Agreement& agreement, const Handle& listener);

}  // namespace spark::inline control
