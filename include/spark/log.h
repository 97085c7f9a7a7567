// Where the layers below the plugin send what they have to say. Any thread may call it.
#pragma once

#include <string>

#include "spark/warning.h"

namespace spark {

class Log {
 public:
  virtual ~Log() = default;
  // Shown only with NCCL_DEBUG=INFO.
  virtual void info(const std::string& line) = 0;
  // Also goes to stderr: something that costs a tenth of the speed or more, or ends the job.
  virtual void alert(const Warning& warning) = 0;
  // Waits, but not for long, until the lines so far have been written.
  virtual void flush() {}
};

}  // namespace spark
