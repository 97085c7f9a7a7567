// The plugin has its own copy of operator new, so that is counted. NCCL's goes through libstdc++, and is missed.
#include "tests/bench/rank/footprint.h"

#include <dlfcn.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>

extern "C" {
void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);
void __libc_free(void* block);
}

namespace {

dl_find_object watched{};
std::atomic<int64_t> held{0};

void note(const void* caller, int sign, size_t bytes) {
  if (caller >= watched.dlfo_map_start && caller < watched.dlfo_map_end) held += sign * static_cast<int64_t>(bytes);
}

void* noteBlock(const void* caller, void* block) {
  note(caller, 1, malloc_usable_size(block));
  return block;
}

size_t wholePages(size_t bytes) {
  const size_t page = getpagesize();
  return (bytes + page - 1) / page * page;
}

}  // namespace

void spark::bench::watchFootprintOf(const void* address) { _dl_find_object(const_cast<void*>(address), &watched); }
int64_t spark::bench::footprintBytes() { return held; }

#pragma GCC visibility push(default)
extern "C" {

void* malloc(size_t bytes) noexcept { return noteBlock(__builtin_return_address(0), __libc_malloc(bytes)); }

void* calloc(size_t count, size_t bytes) noexcept {
  return noteBlock(__builtin_return_address(0), __libc_calloc(count, bytes));
}

void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  return noteBlock(__builtin_return_address(0), __libc_memalign(alignment, bytes));
}

int posix_memalign(void** block, size_t alignment, size_t bytes) noexcept {
  *block = noteBlock(__builtin_return_address(0), __libc_memalign(alignment, bytes));
  return *block != nullptr ? 0 : ENOMEM;
}

void free(void* block) noexcept {
  note(__builtin_return_address(0), -1, malloc_usable_size(block));
  __libc_free(block);
}

void* mmap(void* address, size_t bytes, int access, int flags, int file, off_t offset) noexcept {
  note(__builtin_return_address(0), 1, wholePages(bytes));
  return reinterpret_cast<void*>(syscall(SYS_mmap, address, bytes, access, flags, file, offset));
}

int munmap(void* address, size_t bytes) noexcept {
  note(__builtin_return_address(0), -1, wholePages(bytes));
  return static_cast<int>(syscall(SYS_munmap, address, bytes));
}
}
#pragma GCC visibility pop
