// Reads the loss and congestion counters of halves that are carrying traffic, off the data path.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "transport/context/context.h"

namespace spark::inline engine {

class CounterWatch {
 public:
  explicit CounterWatch(Context& context) : context_(context) {}

  void serve();
  std::vector<HalfKey> unwatched() const { return {unwatched_.begin(), unwatched_.end()}; }

 private:
  struct Reading {
    HalfInfo half;
    std::optional<HalfCounters> counters;
  };
  struct Tally {
    std::optional<HalfCounters> lastRead;
    HalfCounters counted;
    Time since{};
  };

  void startReading();
  std::optional<Finding> add(const Reading& reading);
  void report(std::vector<Finding> findings);

  Context& context_;
  Time nextReading_{};
  std::shared_ptr<std::vector<Reading>> readings_;
  std::shared_ptr<Job> job_;
  std::map<HalfKey, Tally> tallies_;
  std::set<HalfKey> unwatched_;
  std::map<Cause, Time> quietUntil_;
};

}  // namespace spark::inline engine
