#include "plugin/line_queue.h"

#include <new>
#include <utility>

#include "transport/os/thread.h"

namespace spark::inline plugin {

LineQueue::~LineQueue() {
  if (thread_.joinable()) thread_.join();
}

void LineQueue::push(Content content) {
  std::unique_lock lock(mutex_);
  if (lines_.size() == kMostWaiting) {
    lines_.pop_front();  // the last lines say how the job stands, or why it ended
    leftOut_++;
  }
  lines_.push_back({std::move(content), std::chrono::system_clock::now()});
  startWriter(lock);
}

void LineQueue::flush() {
  std::unique_lock lock(mutex_);
  startWriter(lock);
  if (!writerEnded_.wait_for(lock, kLongestFlush, [&] { return writer_ != Writer::kWriting; }))
    writer_ = Writer::kStuck;
  if (writer_ == Writer::kNone && thread_.joinable()) thread_.join();
}

void LineQueue::startWriter(std::unique_lock<std::mutex>& lock) {
  if (writer_ != Writer::kNone || lines_.empty()) return;
  if (thread_.joinable()) thread_.join();
  writer_ = Writer::kWriting;
  try {
    thread_ = startThread("spark-log", [this] {
      std::unique_lock own(mutex_);
      writeWhile(own, [] { return true; });
    });
  } catch (const std::exception&) {
    // The line may be the one that names the limit on threads.
    writeWhile(lock, mayWrite_);
  }
}

void LineQueue::writeWhile(std::unique_lock<std::mutex>& lock, const std::function<bool()>& condition) {
  while (!lines_.empty() && condition()) {
    const Line line = std::move(lines_.front());
    lines_.pop_front();
    const size_t leftOut = std::exchange(leftOut_, 0);
    lock.unlock();
    try {
      if (leftOut > 0)
        write_({Alert{{Cause::kLogOverflow,
                       format("%zu lines were left out, because nothing was reading stderr or NCCL's log", leftOut),
                       "make the launcher read the job's output, or send it to a file"}},
                line.time});
    } catch (const std::bad_alloc&) {
      // The line matters more than the count.
    }
    write_(line);
    lock.lock();
    writer_ = Writer::kWriting;
  }
  writer_ = Writer::kNone;
  writerEnded_.notify_all();
}

}  // namespace spark::inline plugin
