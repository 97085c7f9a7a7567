#include "transport/os/thread_workers.h"

#include "transport/os/thread.h"

namespace spark {

ThreadWorkers::~ThreadWorkers() {
  for (Helper& helper : helpers_) helper.thread.join();
}

std::shared_ptr<Job> ThreadWorkers::start(Lane lane, std::function<void()> work) {
  auto job = std::make_shared<Job>();
  const std::lock_guard guard(mutex_);
  helpers_.remove_if([](Helper& helper) {
    if (helper.finished) helper.thread.join();
    return helper.finished;
  });

  Queue& queue = queues_[static_cast<size_t>(lane)];
  if (queue.threads < (lane == Lane::kProbe ? kProbeThreads : kUrgentThreads)) {
    Helper& helper = helpers_.emplace_back();
    try {
      helper.thread = startThread("spark-helper", [this, &queue, &helper] { help(queue, helper); });
      queue.threads++;
    } catch (const Failure& failure) {
      helpers_.pop_back();
      if (queue.threads == 0) {
        job->failure = failure;
        job->finished = true;
        network_.wake();
        return job;
      }
    }
  }
  queue.tasks.push_back({job, std::move(work)});
  return job;
}

void ThreadWorkers::help(Queue& queue, Helper& self) {
  std::unique_lock guard(mutex_);
  while (!queue.tasks.empty()) {
    Task task = std::move(queue.tasks.front());
    queue.tasks.pop_front();
    guard.unlock();
    run(std::move(task));
    guard.lock();
  }
  queue.threads--;
  self.finished = true;
}

void ThreadWorkers::run(Task task) {
  const std::shared_ptr<Job> job = task.job.lock();
  if (!job) return;
  try {
    task.work();
  } catch (const Failure& failure) {
    job->failure = failure;
  } catch (const std::exception& error) {
    job->failure.emplace(Failure::Kind::kSystem, error.what());
  }
  task.work = nullptr;
  job->finished.store(true, std::memory_order_release);
  network_.wake();
}

}  // namespace spark
