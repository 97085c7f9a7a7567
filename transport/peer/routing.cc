#include "transport/peer/routing.h"

#include <algorithm>

#include "topology/wording.h"

namespace spark::inline peer {
namespace {

// Of two states of the same halves in different classes, the user needs to see the one with more.
int urgency(PathStatus::State state) { return state == PathStatus::State::kSpare ? -1 : static_cast<int>(state); }

}  // namespace

Routing::Class::Class(Routing& routing, TrafficClass trafficClass)
    : paths({routing.peer_.context, routing.peer_.link, routing.peer_.host, trafficClass},
            routing.peer_.link.localId() < routing.peer_.link.remote().id ? PathSet::Role::kLeader
                                                                          : PathSet::Role::kFollower,
            *this),
      routing_(routing) {}

void Routing::Class::pathLost(const Path& path, const std::string& evidence, Duration heldFor) {
  if (std::ranges::count(inUse, &path, &std::shared_ptr<Path>::get) == 0) return;
  routing_.peer_.reporter.note(incident::PathLost{paths.trafficClass(), evidence, heldFor});
  const Candidate& candidate = path.candidate();
  std::erase_if(lost, [&](const PathStatus& earlier) { return sameHalves(earlier.candidate, candidate); });
  lost.push_back({candidate, PathStatus::State::kLost, evidence,
                  halfName(routing_.peer_.context.local.summary(), candidate.local.half)});
}

void Routing::Class::routesChanged() {
  if (paths.verdict() == Verdict::kRdma && paths.all().empty() && !routing_.peer_.endpointsIn.empty()) seekDetour();
  routing_.changed_.insert(paths.trafficClass());
  routing_.routesChanged_(paths.trafficClass());
}

PathSet::Detour Routing::Class::seekDetour() {
  if (!routing_.peer_.mayBeRelayed()) return PathSet::Detour::kImpossible;
  routing_.peer_.relays.seek(paths.trafficClass());
  return routing_.peer_.way(paths.trafficClass(), 0).empty() ? PathSet::Detour::kNotYet : PathSet::Detour::kFound;
}

void Routing::Class::takeStock() {
  inUse = paths.inUse();
  if (paths.verdict() == Verdict::kRelayed || (paths.verdict() == Verdict::kTcp && !routing_.peer_.reporter.shortage()))
    routing_.peer_.context.history.hostsOnTcp.insert(routing_.peer_.host.hostId);
  const bool firstPaths = mostInUse == 0 && paths.verdict() == Verdict::kRdma;
  mostInUse = std::max({mostInUse, inUse.size(), size_t{firstPaths}});
  if (!firstPaths) return;

  Context& context = routing_.peer_.context;
  context.history.hostsReached.insert(routing_.peer_.host.hostId);
  if (inUse.empty()) return routing_.peer_.reporter.note(incident::NoPathAgain{});
  if (routing_.peer_.host.hostId == context.local.summary().hostId) return;
  for (const Finding& finding : hostFindings(context.local.snapshot(), context.settings))
    context.sayOnce(finding.warning().onHost(context.local.summary().name), finding.serious());
}

std::vector<PathStatus> Routing::Class::status() const {
  using State = PathStatus::State;
  std::vector<PathStatus> all;
  for (const std::shared_ptr<Path>& path : paths.all()) {
    const State ifUsed = path->overdue() ? State::kUnanswered : State::kInUse;
    all.push_back({.candidate = path->candidate(),
                   .state = std::ranges::count(inUse, path) > 0 ? ifUsed : State::kSpare,
                   .halfName = halfName(routing_.peer_.context.local.summary(), path->candidate().local.half)});
  }
  if (inUse.size() >= mostInUse) return all;
  for (const PathStatus& earlier : lost)
    if (std::ranges::none_of(all,
                             [&](const PathStatus& path) { return sameHalves(path.candidate, earlier.candidate); }))
      all.push_back(earlier);
  return all;
}

PathSet* Routing::pathsIn(TrafficClass trafficClass, size_t most) {
  if (classes_.size() >= most && !classes_.contains(trafficClass)) return nullptr;
  return &classes_.try_emplace(trafficClass, *this, trafficClass).first->second.paths;
}

void Routing::serve() {
  for (auto& [trafficClass, each] : classes_) {
    each.paths.serveProbes(peer_.liveness);
    if (peer_.endpointsIn.contains(trafficClass) || peer_.keptForRelays.contains(trafficClass)) each.paths.search();
  }
}

void Routing::noteWaysChanged(TrafficClass trafficClass) {
  const auto found = classes_.find(trafficClass);
  if (found == classes_.end()) return;
  if (found->second.paths.all().empty() && !peer_.way(trafficClass, 0).empty()) found->second.paths.noteDetourFound();
  found->second.routesChanged();
}

const PathSet* Routing::find(TrafficClass trafficClass) const {
  const auto found = classes_.find(trafficClass);
  return found == classes_.end() ? nullptr : &found->second.paths;
}

void Routing::forEachPathSet(const std::function<void(PathSet&)>& visit) {
  for (auto& [trafficClass, each] : classes_) visit(each.paths);
}

bool Routing::takeStock() {
  for (const TrafficClass trafficClass : changed_) classes_.at(trafficClass).takeStock();
  return !std::exchange(changed_, {}).empty();
}

std::vector<Carriage> Routing::carriages() const {
  std::vector<Carriage> all;
  for (const auto& [trafficClass, each] : classes_) {
    const Verdict verdict = each.paths.verdict();
    if (!matters(trafficClass) || verdict == Verdict::kSearching || verdict == Verdict::kUnreachable) continue;
    Carriage& carriage = all.emplace_back(Carriage{trafficClass, verdict});
    carriage.kind = each.inUse.empty() ? each.paths.route(0).kind : Route::Kind::kRdma;
    for (const std::shared_ptr<Path>& path : each.inUse) carriage.paths.push_back(path->candidate());
    for (size_t turn = 0; turn < 2 && each.inUse.empty(); turn++) {
      const std::string way = peer_.relays.describe(peer_.way(trafficClass, turn));
      if (!way.empty() && std::ranges::count(carriage.relays, way) == 0) carriage.relays.push_back(way);
    }
    if (!carriage.relays.empty()) carriage.kind = Route::Kind::kRelay;
    carriage.fewerThanBefore = each.inUse.size() < each.mostInUse;
  }
  return all;
}

bool Routing::lacksPaths() const {
  return std::ranges::any_of(classes_, [this](const auto& entry) {
    return matters(entry.first) && entry.second.paths.verdict() != Verdict::kRelayed &&
           entry.second.inUse.size() < std::max<size_t>(entry.second.mostInUse, 1);
  });
}

PathEvidence Routing::evidence() const {
  for (const auto& [trafficClass, each] : classes_)
    if (!std::ranges::all_of(each.paths.all(), &Path::overdue)) return PathEvidence::kOneAnswers;
  return PathEvidence::kNoneAnswers;
}

void Routing::describe(PeerStatus& status) const {
  status.settled = !classes_.empty();
  for (const auto& [trafficClass, each] : classes_) {
    if (!matters(trafficClass)) continue;
    status.settled = status.settled && each.paths.verdict() != Verdict::kSearching;
    status.onTcp =
        status.onTcp || (each.paths.route(0).kind == Route::Kind::kTcp && peer_.way(trafficClass, 0).empty());
    std::ranges::copy(each.paths.failedProbes(), std::back_inserter(status.failedProbes));
    for (const PathStatus& path : each.status()) {
      const auto shown = std::ranges::find_if(
          status.paths, [&](const PathStatus& other) { return sameHalves(other.candidate, path.candidate); });
      if (shown == status.paths.end()) {
        status.paths.push_back(path);
      } else if (urgency(path.state) > urgency(shown->state)) {
        *shown = path;
      }
    }
  }
}

}  // namespace spark::inline peer
