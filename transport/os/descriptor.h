// File descriptors that a forked child must not keep, and that are never 0, 1 or 2.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <mutex>
#include <set>
#include <utility>

#include "spark/owned_descriptor.h"

namespace spark::inline os {

constexpr bool isStandard(int number) { return number >= 0 && number <= STDERR_FILENO; }

// A child that kept our sockets open would hide its parent's death from every peer.
class DescriptorTable {
 public:
  // Held from before a fork until after it, so that the table is exact in the child.
  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }

  void closeAllInChild() {
    for (const int number : open_) ::close(number);
    unplug();
  }

 private:
  friend class Descriptor;
  friend class StandardDescriptorGuard;

  // A descriptor that only names a path refuses reads and writes, just as a closed one does.
  void plug() {
    for (size_t standard = 0; standard < plugged_.size(); standard++) {
      if (fcntl(static_cast<int>(standard), F_GETFD) >= 0) continue;
      const int number = ::open("/", O_PATH | O_CLOEXEC);
      if (number > STDERR_FILENO) ::close(number);
      if (isStandard(number)) plugged_[number] = true;
    }
  }

  // The application may have put a file of its own there meanwhile, with dup2.
  void unplug() {
    for (int number = 0; number <= STDERR_FILENO; number++)
      if (std::exchange(plugged_[number], false) && (fcntl(number, F_GETFL) & O_PATH) != 0) ::close(number);
  }

  std::mutex mutex_;
  std::set<int> open_;
  std::array<bool, 3> plugged_{};
  size_t guards_ = 0;
};

// Fills those of the numbers 0, 1 and 2 that are free when it is made, so that not even libibverbs is given one. In a
// process that has closed its stderr, any message would otherwise be written to a peer or a device. Another thread may
// free such a number later, so whoever keeps a descriptor must still check it with isStandard.
class StandardDescriptorGuard {
 public:
  explicit StandardDescriptorGuard(DescriptorTable& table) : table_(table) {
    const std::lock_guard guard(table_);
    table_.guards_++;
    table_.plug();
  }
  StandardDescriptorGuard(const StandardDescriptorGuard&) = delete;
  StandardDescriptorGuard& operator=(const StandardDescriptorGuard&) = delete;

  ~StandardDescriptorGuard() {
    const std::lock_guard guard(table_);
    if (--table_.guards_ == 0) table_.unplug();
  }

 private:
  DescriptorTable& table_;
};

class Descriptor {
 public:
  // `open` is a system call that returns a descriptor, or -1 with errno.
  template <class Open>
  Descriptor(DescriptorTable& table, Open open) : table_(table) {
    auto entry = std::set{-1}.extract(-1);  // first, so that running out of memory drops no caller
    const StandardDescriptorGuard standard(table_);
    const std::lock_guard guard(table_);
    OwnedDescriptor opened(open());
    const bool misplaced = isStandard(opened.get());
    OwnedDescriptor kept(misplaced ? fcntl(opened.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : opened.release());
    if (!kept) {
      error_ = errno;
      return;
    }
    entry.value() = number_ = kept.release();
    table_.open_.insert(std::move(entry));
  }

  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  ~Descriptor() {
    if (number_ < 0) return;
    const std::lock_guard guard(table_);
    table_.open_.erase(number_);
    ::close(number_);
  }

  int get() const { return number_; }
  int error() const { return error_; }  // why it did not open, or 0

 private:
  DescriptorTable& table_;
  int number_ = -1;
  int error_ = 0;
};

}  // namespace spark::inline os
