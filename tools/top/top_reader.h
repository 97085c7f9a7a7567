// Reads the jobs and halves of this host.
#pragma once

#include <memory>

#include "tools/top/frame.h"
#include "transport/os/system_verbs.h"

namespace spark::inline tools {

class TopReader {
 public:
  // How long a process may take to answer.
  static constexpr Duration kAnswerTime = 2s;

  TopReader();
  TopReading read();

 private:
  std::unique_ptr<Verbs> verbs_;
};

}  // namespace spark::inline tools
