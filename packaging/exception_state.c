// The static C++ runtime keeps each thread's exceptions in thread-local data. glibc allocates that at the thread's
// first throw, and ends the process if it cannot. So the runtime gets a slot of this table, which needs no allocation.

#include <pthread.h>
#include <stdatomic.h>

// The Itanium C++ ABI's __cxa_eh_globals.
struct ExceptionState {
  void* caught;
  unsigned uncaught;
};

struct ExceptionState* __real___cxa_get_globals(void);

// A slot is never given back. glibc reuses the ids of threads that have ended, and those leave their state empty.
__attribute__((visibility("hidden"))) struct ExceptionState* __wrap___cxa_get_globals(void) {
  enum { kSlots = 4096 };
  static _Atomic pthread_t owners[kSlots];
  static struct ExceptionState states[kSlots];
  const pthread_t self = pthread_self();
  for (int slot = 0; slot < kSlots; slot++) {
    // Relaxed: only its owner touches a state, and glibc orders a thread's end before the reuse of its id.
    pthread_t owner = atomic_load_explicit(&owners[slot], memory_order_relaxed);
    if (owner == self || (owner == 0 && atomic_compare_exchange_strong_explicit(
                                            &owners[slot], &owner, self, memory_order_relaxed, memory_order_relaxed)))
      return &states[slot];
  }
  return __real___cxa_get_globals();
}

__attribute__((visibility("hidden"))) struct ExceptionState* __wrap___cxa_get_globals_fast(void) {
  return __wrap___cxa_get_globals();
}
