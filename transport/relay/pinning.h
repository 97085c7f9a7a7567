// A relay's buffer, while a helper thread makes it and afterwards.
#pragma once

#include <memory>
#include <optional>

#include "transport/context/context.h"
#include "transport/context/off_lock.h"
#include "transport/data/relay_buffer.h"

namespace spark::inline relay {

class Pinning {
 public:
  Pinning(Context& context, Lane lane)
      : context_(context),
        buffer_(context.platform.workers, std::make_shared<std::optional<RelayBuffer>>()),
        job_(context.platform.workers.start(Workers::Pool::kUrgent,
                                            [buffer = buffer_.shared(), registry = context.local.registry(), lane] {
                                              buffer->emplace(registry, lane);
                                            })) {}

  // Throws Failure if it could not be made.
  bool done() const {
    if (!job_->finished) return false;
    if (!job_->failure) return true;
    context_.noteIfShortage(*job_->failure);
    throw Failure(job_->failure->kind(), job_->failure->warning().onHost(context_.local.summary().name));
  }
  const RelayBuffer& buffer() const { return **buffer_; }

 private:
  Context& context_;
  OffLock<std::optional<RelayBuffer>> buffer_;
  std::shared_ptr<Job> job_;
};

}  // namespace spark::inline relay
