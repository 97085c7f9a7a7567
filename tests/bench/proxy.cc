#include "tests/bench/proxy.h"

#include <algorithm>

namespace spark::bench {

Proxy::Proxy(const std::vector<Lane*>& senders, const std::vector<Lane*>& receivers, const Load& load) : load_(load) {
  for (Lane* lane : senders) senders_.push_back({lane});
  for (Lane* lane : receivers) receivers_.push_back({lane});
}

bool Proxy::step() {
  const size_t index = turn_++ % lanes();
  if (index < receivers_.size()) return serve(receivers_[index], load_.messages);
  Progress& sender = senders_[index - receivers_.size()];
  const bool progress = serve(sender, sendsAllowed(sender));
  hasSent_ = hasSent_ || sender.posted > 0;
  return progress;
}

bool Proxy::serve(Progress& progress, uint64_t allowed) const {
  if (progress.posted < std::min({allowed, load_.messages, progress.finished + kSteps})) {
    if (void* request = progress.lane->post(load_.bytes)) {
      progress.open[progress.posted++ % kSteps] = request;
      return true;
    }
  }
  if (progress.finished == progress.posted) return false;
  if (!progress.lane->test(progress.open[progress.finished % kSteps], load_.bytes)) return false;
  progress.finished++;
  return true;
}

uint64_t Proxy::sendsAllowed(const Progress& sender) const {
  switch (load_.pace) {
    case Pace::kSingly: return sender.finished + 1;
    case Pace::kLead: return received() + 1;
    case Pace::kRespond: return received();
    default: return load_.messages;
  }
}

uint64_t Proxy::leastFinished(const std::vector<Progress>& lanes) const {
  uint64_t least = load_.messages;
  for (const Progress& progress : lanes) least = std::min(least, progress.finished);
  return least;
}

}  // namespace spark::bench
