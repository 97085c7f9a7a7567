// Refuses chosen allocations of the engine, and never those of the model around it. It replaces operator new.
#pragma once

#include <cstddef>
#include <cstdint>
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

  // Refuses nothing, and takes note of the sites.
  AllocationFailer();
  AllocationFailer(uint64_t first, size_t refusals);
  AllocationFailer(const AllocationFailer&) = delete;
  ~AllocationFailer();

  std::vector<Site> sites() const;
  size_t refused() const { return refused_; }

  // For operator new.
  bool refusesNext(const void* callerOfNew);

 private:
  const uint64_t first_;
  const size_t refusals_;
  uint64_t count_ = 0;
  size_t refused_ = 0;
  std::map<std::vector<void*>, Site> sites_;
};

}  // namespace spark::fabric
