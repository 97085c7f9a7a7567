// Which NCCL has loaded us, and whether it is one to avoid.
#pragma once

#include <optional>
#include <string>

namespace spark {

struct NcclRelease {
  int major = 0;
  int minor = 0;
  int patch = 0;

  bool operator==(const NcclRelease&) const = default;
};

// The release in the library or program that holds `code`. Nothing if it cannot be told.
std::optional<NcclRelease> findNcclRelease(const void* code);

// For a release with a hang that no plugin can mend: the fault, and the release to use.
std::optional<std::string> knownFault(const NcclRelease& release);

}  // namespace spark
