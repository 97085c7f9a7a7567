// A value for each thread. The plugin has no thread_local: glibc ends the process if it cannot allocate one.
#pragma once

#include <pthread.h>

#include <optional>

namespace spark::inline plugin {

// It lasts as long as the process, since threads may outlive the library's destructors.
class ThreadKey {
 public:
  explicit ThreadKey(void (*atThreadEnd)(void* value) = nullptr) noexcept {
    pthread_key_t key{};
    if (pthread_key_create(&key, atThreadEnd) == 0) key_ = key;
  }

  // Null until it is set.
  void* get() const { return key_ ? pthread_getspecific(*key_) : nullptr; }
  // False if the process had no key or no memory left.
  bool set(void* value) const { return value == get() || (key_ && pthread_setspecific(*key_, value) == 0); }

 private:
  std::optional<pthread_key_t> key_;
};

}  // namespace spark::inline plugin
