// Waiting on a real clock. A deadline only ends a hang, so it is far longer than anything should take.
#pragma once

#include <chrono>
#include <thread>

namespace spark::lab {

using namespace std::chrono_literals;
using Seconds = std::chrono::duration<double>;

inline constexpr Seconds kPatience = 90s;

class Stopwatch {
 public:
  Seconds elapsed() const { return std::chrono::steady_clock::now() - start_; }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

template <typename Condition>
[[nodiscard]] bool eventually(Condition holds, Seconds deadline = kPatience) {
  for (const Stopwatch watch; !holds(); std::this_thread::sleep_for(10ms))
    if (watch.elapsed() > deadline) return false;
  return true;
}

}  // namespace spark::lab
