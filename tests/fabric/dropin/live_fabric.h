// The model in real time. A process holds the whole layout, but only its own QPs.
#pragma once

#include <memory>
#include <mutex>
#include <thread>

#include "tests/fabric/dropin/exchange.h"
#include "tests/fabric/dropin/layout.h"
#include "tests/fabric/model/nic.h"

namespace spark::fabric {

// Every call needs the mutex that it was given.
class LiveFabric final : public Fabric {
 public:
  // Throws Failure, as does `start`.
  LiveFabric(const Layout& wanted, std::mutex& mutex);

  // The thread that stands for the NIC, and its descriptors, exist only between these two.
  void start();
  bool started() const { return exchange_ != nullptr; }
  // Lets go of the mutex while it waits for that thread.
  void stop(std::unique_lock<std::mutex>& lock);

  // Runs what is due, and sets the thread's alarm for the rest. Surrounds each use of the model.
  void keepUp();

  void violate(const std::string& what) override;
  void carry(Packet packet, Time arrival) override;

  const Layout layout;
  Node& node;
  const std::string sysfsRoot;
  Nic nic;

 private:
  Time realTime() const { return kStart + (SteadyClock().now() - origin_); }
  void run();
  void publishCountersSoon();

  std::mutex& mutex_;
  const Time origin_ = SteadyClock().now();
  std::unique_ptr<Exchange> exchange_;
  std::thread thread_;
  bool stopping_ = false;
  bool publishing_ = false;
  Time alarm_ = Time::max();
};

}  // namespace spark::fabric
