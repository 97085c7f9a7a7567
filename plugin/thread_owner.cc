#include "plugin/thread_owner.h"

#include <pthread.h>

#include "plugin/exception_boundary.h"
#include "plugin/process.h"
#include "plugin/thread_key.h"

namespace spark::inline plugin {
namespace {

void releaseThread(void* owner) {
  guarded([&] {
    if (Transport* started = Process::startedTransport()) started->release(reinterpret_cast<Owner>(owner));
  });
}

}  // namespace

// Unlike a thread_local's destructor, a key's does not run in exit(), where waiting for our lock would be unsafe.
// If the key cannot be set, what was abandoned stays until the process ends.
Owner threadOwner() {
  static const ThreadKey key(releaseThread);
  const Owner owner = pthread_self();
  key.set(reinterpret_cast<void*>(owner));
  return owner;
}

}  // namespace spark::inline plugin
