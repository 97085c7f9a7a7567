// File descriptors, for the harness and for the programs in its guests. Every failure throws.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace spark::lab {

template <typename Result>
Result checked(Result result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

  void writeAll(std::string_view bytes) const {
    while (!bytes.empty()) bytes.remove_prefix(checked(write(number_, bytes.data(), bytes.size()), "write"));
  }

  // Appends what one read gives. False at the end of the stream or on an error.
  bool readInto(std::string& bytes) const {
    char room[1 << 16];
    const ssize_t length = read(number_, room, sizeof room);
    if (length > 0) bytes.append(room, length);
    return length > 0;
  }

 private:
  int number_ = -1;
};

}  // namespace spark::lab
