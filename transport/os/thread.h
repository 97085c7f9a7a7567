// Starts threads that stay out of the host process's way.
#pragma once

#include <pthread.h>

#include <csignal>
#include <system_error>
#include <thread>
#include <utility>

#include "spark/failure.h"
#include "spark/text.h"

namespace spark::inline os {

// The thread takes no signals: they are meant for the application's own threads.
template <class Body>
std::thread startThread(const char* name, Body body) {
  struct SignalsBlocked {
    sigset_t before{};
    SignalsBlocked() {
      sigset_t all{};
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  } const blocked;

  try {
    return std::thread([name, body = std::move(body)]() mutable {
      pthread_setname_np(pthread_self(), name);
      body();
    });
  } catch (const std::system_error& error) {
    throw Failure(
        Failure::Kind::kShortage,
        Warning(Cause::kOutOfResources, "cannot start a thread: " + errorText(error.code().value()),
                "raise the limit on processes (ulimit -u, or docker --pids-limit), or on memory (ulimit -v)"));
  }
}

}  // namespace spark::inline os
