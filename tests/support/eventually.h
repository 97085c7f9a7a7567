// Waits on real sockets for something that must happen.
#pragma once

#include <functional>

#include "spark/clock.h"

namespace spark::support {

// False only after a time that no working run needs.
template <class Network>
bool eventually(Network& network, const std::function<bool()>& done) {
  for (const Time deadline = SteadyClock().now() + 30s; SteadyClock().now() < deadline; network.wait(10ms))
    if (done()) return true;
  return false;
}

}  // namespace spark::support
