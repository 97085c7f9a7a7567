// Hosts and their processes inside one thread, on a virtual clock. The same seed gives the same run.
#pragma once

#include <deque>
#include <functional>

#include "tests/fabric/model/fabric.h"
#include "tests/fabric/world/process.h"
#include "tests/fabric/world/tcp.h"

namespace spark::fabric {

// It must outlive whatever uses its processes. `step`, `at`, `after` and `now` come from EventQueue.
class World final : public Fabric {
 public:
  explicit World(uint64_t seed = 1) : Fabric(seed), tcp(*this) {}

  Process& addProcess(Node& node) { return processes.emplace_back(node, tcp); }

  void runFor(Duration duration) { runTo(now() + duration); }

  // Asks `done` after every event, and at the limit. It may make calls into the processes, as NCCL's proxy would.
  bool runUntil(const std::function<bool()>& done, Duration limit) {
    const Time deadline = now() + limit;
    while (!done()) {
      if (nextEventTime() > deadline) {
        runTo(deadline);
        return done();
      }
      step();
    }
    return true;
  }

  void changed() override {
    Fabric::changed();
    tcp.advanceAll();
    for (Process& process : processes) process.catchUp();
  }

  Tcp tcp;
  std::deque<Process> processes;
};

}  // namespace spark::fabric
