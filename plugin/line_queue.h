// Hands lines to a thread of their own, so that a full pipe on stderr holds up nobody who has something to say.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <variant>

#include "spark/clock.h"
#include "spark/warning.h"

namespace spark::inline plugin {

// Any thread may call it. Its own thread runs only while there are lines.
class LineQueue {
 public:
  static constexpr size_t kMostWaiting = 1024;
  static constexpr Duration kLongestFlush = 2s;

  struct Alert {
    Warning warning;
    bool knownToNccl = false;
  };
  // A plain string is only for NCCL_DEBUG=INFO.
  using Content = std::variant<std::string, Alert>;
  struct Line {
    Content content;
    std::chrono::system_clock::time_point time;
  };

  // `write` must not throw. It may block, unless `mayWrite` has just said that it will not.
  LineQueue(std::function<void(const Line&)> write, std::function<bool()> mayWrite)
      : write_(std::move(write)), mayWrite_(std::move(mayWrite)) {}
  // Waits for the lines that are left.
  ~LineQueue();

  void push(Content content);
  // Gives up after kLongestFlush, and then does not wait again until a line has been written.
  void flush();

 private:
  enum class Writer { kNone, kWriting, kStuck };

  void startWriter(std::unique_lock<std::mutex>& lock);
  void writeWhile(std::unique_lock<std::mutex>& lock, const std::function<bool()>& condition);

  const std::function<void(const Line&)> write_;
  const std::function<bool()> mayWrite_;
  std::mutex mutex_;
  std::condition_variable writerEnded_;
  std::deque<Line> lines_;
  size_t leftOut_ = 0;
  Writer writer_ = Writer::kNone;
  std::thread thread_;  // it may have ended
};

}  // namespace spark::inline plugin
