// Ends a rank that has found a fault.
#pragma once

#include <unistd.h>

#include <cstdio>
#include <string>

#include "spark/text.h"

namespace spark::standin {

// Does not unwind, as the caller may be one of NCCL's threads.
[[noreturn]] inline void fail(const std::string& reason) {
  std::printf("FAIL %s\n", printable(reason).c_str());
  std::fflush(stdout);
  _exit(1);
}

}  // namespace spark::standin
