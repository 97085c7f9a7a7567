#include "transport/peer/situation.h"

#include <algorithm>

#include "spark/text.h"

namespace spark::inline peer {
namespace {

// TCP counts as nothing, since coming to it is never good news.
size_t rankOf(const Carriage& carriage) {
  if (carriage.kind == Route::Kind::kRdma) return 1 + carriage.paths.size();
  return carriage.kind == Route::Kind::kRelay ? 1 : 0;
}

}  // namespace

bool Situation::has(Route::Kind kind) const { return std::ranges::count(classes, kind, &Carriage::kind) > 0; }

bool Situation::degraded() const {
  return linkLost || lag != Lag::kNone || std::ranges::any_of(classes, &Carriage::fewerThanBefore);
}

bool Situation::betterThan(const Situation& before) const {
  if (linkLost || lag > before.lag) return false;
  bool better = before.linkLost || lag < before.lag;
  for (const Carriage& carriage : classes) {
    const auto earlier = std::ranges::find(before.classes, carriage.trafficClass, &Carriage::trafficClass);
    if (earlier == before.classes.end()) continue;
    if (rankOf(carriage) < rankOf(*earlier)) return false;
    better = better || rankOf(carriage) > rankOf(*earlier);
  }
  return better;
}

std::string Situation::nameClasses(const std::set<TrafficClass>& some) const {
  const auto isNamed = [&](const Carriage& carriage) { return some.contains(carriage.trafficClass); };
  const bool onlyDefault = some == std::set<TrafficClass>{0};
  if (some.empty() || ((onlyDefault || some.size() > 1) && std::ranges::all_of(classes, isNamed))) return "";
  std::vector<std::string> numbers;
  numbers.reserve(some.size());
  for (const TrafficClass trafficClass : some) numbers.push_back(std::to_string(trafficClass));
  return (some.size() > 1 ? " in traffic classes " : " in traffic class ") + join(numbers, " and ");
}

}  // namespace spark::inline peer
