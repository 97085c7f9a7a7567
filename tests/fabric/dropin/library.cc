#include "tests/fabric/dropin/library.h"

#include <pthread.h>

#include <cstdio>

#include "spark/failure.h"

namespace spark::fabric {
namespace {

Library* current = nullptr;

// Nothing is locked across the fork: the caller's own fork handlers may wait for a thread that is calling verbs.
void startAfresh() {
  Library* parents = std::exchange(current, new Library);
  current->inherited = parents;
}

__attribute__((constructor)) void load() {
  startAfresh();
  pthread_atfork(nullptr, nullptr, startAfresh);
}

}  // namespace

Library& Library::get() { return *current; }

bool Library::configure() {
  if (fabric && (fabric->nic.live().total() > 0 || fabric->started())) return true;
  try {
    const Layout layout = Layout::fromEnvironment();
    if (!fabric || fabric->layout != layout) fabric = std::make_unique<LiveFabric>(layout, mutex);
    return true;
  } catch (const Failure& failure) {
    std::fprintf(stderr, "fabric: %s\n", failure.what());
    return false;
  }
}

}  // namespace spark::fabric
