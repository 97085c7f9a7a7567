#include "tests/fabric/engine/harness/rank.h"

#include "settings/reading.h"
#include "transport/engine.h"

namespace spark::fabric {
namespace {

class SimulatedService final : public EngineOwner::Service {
 public:
  SimulatedService(Process& process, const Settings& settings, Agreement agreement, History& history)
      : process_(process), engine_(process.platform(), settings, agreement, history) {
    process_.setService([this] { return engine_.serve(); });
  }
  ~SimulatedService() override { process_.setService(nullptr); }

  Engine& engine() override { return engine_; }

 private:
  Process& process_;
  Engine engine_;
};

}  // namespace

Rank::Rank(World& world, Node& node, const std::vector<std::string>& environment, Agreement agreement)
    : EngineOwner([this](std::mutex& /*the world has one thread*/) { return startEngine(); }),
      process(world.addProcess(node)),
      environment_(environment),
      agreement_(agreement) {}

std::unique_ptr<EngineOwner::Service> Rank::startEngine() {
  const Reading reading = readSettings(environment_);
  if (!reading.errors.empty()) throw std::invalid_argument(reading.errors[0].text());
  process.hasVerbs = !reading.settings.ibDisable;
  return std::make_unique<SimulatedService>(process, reading.settings, agreement_, history_);
}

bool Rank::hasEngine() {
  bool found = false;
  withEngine([&](Engine& /*engine*/) { found = true; });
  return found;
}

void Rank::keepRegistered(void* data, size_t bytes, bool writable) {
  withEngine([&](Engine& engine) { engine.registry()->acquire(data, bytes, writable); });
}

RouteInfo Rank::route(Connection* connection) {
  RouteInfo info;
  withEngine([&](Engine& engine) {
    const ActiveRails& rails = engine.find(connection)->rails();
    info = {
        .tcp = rails.route().kind == Route::Kind::kTcp, .epoch = rails.epoch(), .middles = rails.route().via.size()};
    for (const std::shared_ptr<Path>& path : rails.route().paths)
      info.rails.push_back({path->candidate().local.half, path->candidate().remote.half, path->candidate().mtu,
                            path->candidate().local.gid});
  });
  return info;
}

std::string Rank::leaks() const {
  const LiveObjects live = process.nic.live();
  if (live.total() + process.sockets.openCount() == 0) return {};
  return format("%s holds %zu contexts, %zu QPs, %zu CQs, %zu MRs, %zu events and %zu sockets",
                process.node.name.c_str(), live.contexts, live.qps, live.cqs, live.mrs, live.unackedEvents,
                process.sockets.openCount());
}

}  // namespace spark::fabric
