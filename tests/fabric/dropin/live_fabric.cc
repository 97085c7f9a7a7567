#include "tests/fabric/dropin/live_fabric.h"

#include <pthread.h>

#include <csignal>
#include <cstdio>

#include "tests/fabric/dropin/sysfs.h"

namespace spark::fabric {
namespace {

// Waking a thread takes longer than this, so events this near are run at once.
constexpr Duration kLookahead = 60us;
constexpr Duration kCounterInterval = 500ms;

}  // namespace

LiveFabric::LiveFabric(const Layout& wanted, std::mutex& mutex)
    : Fabric(wanted.node + 1),
      layout(wanted),
      node(layout.build(*this)),
      sysfsRoot(layout.folder + "/" + node.name),
      nic(node, deviceClassFolder(sysfsRoot)),
      mutex_(mutex) {
  timing.concurrent = true;
  timing.firstRetry = 2s;  // a loaded machine must not look like a lossy wire
  nic.memlockBytes = layout.memlockBytes;
  writeSysfs(sysfsRoot, node);
}

void LiveFabric::start() {
  if (exchange_) return;
  exchange_ = std::make_unique<Exchange>(layout.folder, node.index);
  node.firstQpNumber = exchange_->firstQpNumber();
  alarm_ = Time::max();
  thread_ = std::thread([this] { run(); });
}

void LiveFabric::stop(std::unique_lock<std::mutex>& lock) {
  if (!exchange_) return;
  stopping_ = true;
  exchange_->ringAfter(0ns);
  lock.unlock();
  thread_.join();
  lock.lock();
  stopping_ = false;
  exchange_.reset();
}

void LiveFabric::run() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  pthread_setname_np(pthread_self(), "fabric-nic");
  for (;;) {
    exchange_->wait();
    const std::lock_guard lock(mutex_);
    if (stopping_) return;
    exchange_->serve([this](Packet packet) {
      keepUp();
      if (packet.half >= node.halves.size()) return;
      Half& half = node.halves[packet.half];
      half.arrive(std::move(packet));
      publishCountersSoon();
    });
    keepUp();
  }
}

void LiveFabric::keepUp() {
  const Time real = realTime();
  while (nextEventTime() <= real + kLookahead) step();
  runTo(real);
  if (alarm_ <= real) alarm_ = Time::max();
  if (!exchange_ || stopping_ || nextEventTime() >= alarm_) return;
  alarm_ = nextEventTime();
  exchange_->ringAfter(alarm_ - real);
}

void LiveFabric::publishCountersSoon() {
  if (std::exchange(publishing_, true)) return;
  after(kCounterInterval, [this] {
    publishing_ = false;
    if (exchange_) writeCounters(sysfsRoot, node);
  });
}

void LiveFabric::violate(const std::string& what) {
  std::fprintf(stderr, "fabric: verbs contract violated: %s\n", what.c_str());
  Fabric::violate(what);
}

void LiveFabric::carry(Packet packet, Time arrival) {
  publishCountersSoon();
  if (exchange_->isLocal(packet)) return Fabric::carry(std::move(packet), arrival);
  exchange_->send(std::move(packet));
}

}  // namespace spark::fabric
