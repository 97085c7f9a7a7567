// The plugin's voice: NCCL's log, which is off by default, and stderr for what must not be missed.
#pragma once

#include <atomic>
#include <mutex>
#include <set>
#include <string>

#include "plugin/line_queue.h"
#include "settings/environment.h"
#include "spark/log.h"
#include "spark/nccl_abi.h"

namespace spark::inline plugin {

// For when there is no memory to make a line with. It never waits.
void alertOutOfMemory() noexcept;

class NcclLog final : public Log {
 public:
  explicit NcclLog(const Environment& environment);

  void setLogger(nccl::Logger logger) { logger_ = logger; }
  nccl::Logger currentLogger() const { return logger_; }

  // These two never wait.
  void info(const std::string& line) override { queue_.push(line); }
  void alert(const Warning& warning) override { queue_.push(LineQueue::Alert{warning}); }
  void flush() override { queue_.flush(); }
  // Every channel fails with the same words, and one line says it all. It flushes, as the process may be about to end.
  void alertOnce(const Warning& warning);

 private:
  void write(const LineQueue::Line& line) const;
  bool warningsReachStderr() const;
  void warnNccl(const Warning& warning) const;
  void tellNccl(nccl::LogLevel level, const std::string& line) const;

  std::atomic<nccl::Logger> logger_ = nullptr;
  const bool ncclShowsWarnings_;
  const std::string ncclLogFile_;
  std::mutex mutex_;
  std::set<size_t> said_;  // hashes of lines
  LineQueue queue_;
};

}  // namespace spark::inline plugin
