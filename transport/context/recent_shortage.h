// What a process has lately run out of. While that is so, it explains a stall better than any cable does.
#pragma once

#include <optional>
#include <utility>

#include "spark/clock.h"
#include "spark/warning.h"

namespace spark::inline context {

class RecentShortage {
 public:
  // Whatever failed for lack of something is tried again well within this time.
  static constexpr Duration kRememberedFor = 15s;

  void note(Warning warning, Time now) {
    warning_ = std::move(warning);
    seenAt_ = now;
  }

  // The call that failed, and the limit to raise.
  std::optional<Warning> warning(Time now, Duration within = kRememberedFor) const {
    return now - seenAt_ < within ? warning_ : std::nullopt;
  }

 private:
  std::optional<Warning> warning_;
  Time seenAt_{};
};

}  // namespace spark::inline context
