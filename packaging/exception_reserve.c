// As it loads, the static C++ runtime asks malloc for about 72 KiB, in which it throws when no other memory is left.
// If that is refused it carries on, and then aborts where it should throw std::bad_alloc. So it gets this instead.

#include <stdalign.h>
#include <stdbool.h>
#include <stddef.h>

enum { kSmallestPool = 64 << 10, kLargestPool = 128 << 10 };

void* __real_malloc(size_t bytes);

// The linker sends every call of ours here. The runtime's is the first, and what it gets is never freed.
__attribute__((visibility("hidden"))) void* __wrap_malloc(size_t bytes) {
  static alignas(max_align_t) char reserve[kLargestPool];
  static bool called = false;  // written only as the library loads, before any thread can enter it
  void* memory = __real_malloc(bytes);
  if (called) return memory;
  called = true;
  return memory == NULL && bytes >= kSmallestPool && bytes <= kLargestPool ? reserve : memory;
}
