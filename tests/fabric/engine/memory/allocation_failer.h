// Refuses chosen allocations of the engine, and never those of the model around it. It replaces operator new.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <vector>

namespace spark::fabric {

// One may live at a time. Allocations are numbered from its making, so a run that is repeated has the same numbers.
class AllocationFailer {
 public:
  // A call stack that allocates.
  struct Site {
    uint64_t first = 0;
    uint64_t last = 0;
  };

  enum class Refusal {
    kNone,       // takes note of the sites
    kOne,        // the engine's next allocation
    kSeveral,    // that and those just after it, which are what handles the failure
    kWholeSite,  // that and every later one from its call stack, as when no block of its size is left
  };

  explicit AllocationFailer(Refusal refusal, uint64_t first = 0);
  AllocationFailer(const AllocationFailer&) = delete;
  ~AllocationFailer();

  std::vector<Site> sites() const;
  size_t refused() const { return refused_; }

  // For operator new.
  bool refusesNext(const void* callerOfNew);

 private:
  bool mayRefuse(const void* callerOfNew) const;

  const Refusal refusal_;
  const uint64_t first_;
  uint64_t count_ = 0;
  size_t refused_ = 0;
  std::vector<void*> firstRefused_;
  std::map<std::vector<void*>, Site> sites_;
};

// Refuses that allocation of the action. False if it was not reached.
bool runsOutAt(uint64_t allocation, const std::function<void()>& action);

}  // namespace spark::fabric
