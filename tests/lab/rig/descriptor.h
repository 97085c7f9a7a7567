// File descriptors, for the harness and for the programs in its guests. Every failure throws.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "spark/owned_descriptor.h"

namespace spark::lab {

template <typename Result>
Result checked(Result result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

class Descriptor : public OwnedDescriptor {
 public:
  using OwnedDescriptor::OwnedDescriptor;

  void writeAll(std::string_view bytes) const {
    while (!bytes.empty()) bytes.remove_prefix(checked(write(get(), bytes.data(), bytes.size()), "write"));
  }

  // Appends what one read gives. False at the end of the stream or on an error.
  bool readInto(std::string& bytes) const {
    char room[1 << 16];
    const ssize_t length = read(get(), room, sizeof room);
    if (length > 0) bytes.append(room, length);
    return length > 0;
  }
};

}  // namespace spark::lab
