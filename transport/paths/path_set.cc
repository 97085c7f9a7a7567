#include "transport/paths/path_set.h"

#include <algorithm>

#include "topology/warning_line.h"
#include "topology/wording.h"

namespace spark::inline paths {
namespace {

// How long the first connection waits for probes that are still running when those that passed already suffice.
constexpr Duration kWaitForBetterPath = 30ms;
// A verdict that ends the job waits out a flap or a burst of lost ARP, and still comes within 10 s.
constexpr Duration kLeastSearchBeforeFailing = 7s;
// For the ranks in between to start, to hear of each other and to probe their cables.
constexpr Duration kWaitForDetour = 2s;

std::vector<Candidate> candidatesOf(const Paths& paths) {
  std::vector<Candidate> candidates;
  for (const std::shared_ptr<Path>& path : paths) candidates.push_back(path->candidate());
  return candidates;
}

}  // namespace

PathSet::PathSet(const PathScope& scope, Role role, Observer& observer) : scope_(scope), observer_(observer) {
  if (role == Role::kLeader) search_.emplace(scope.context.loop, scope.local(), scope.remote).restart();
}

void PathSet::handle(const ProbeOffer& offer) {
  requireWellFormed(!search_ && !probes_.contains(offer.path) && !find(offer.path), "a probe out of turn");
  probes_.handle(offer);
}

void PathSet::handle(const PathEnded& ended) {
  if (const std::shared_ptr<Path> path = find(ended.path)) remove(path, ended.fault);
  probes_.handle(ended);
}

void PathSet::handle(const PathSuspected& suspected) {
  requireWellFormed(search_.has_value(), "a suspicion from the leader");
  if (const std::shared_ptr<Path> path = find(suspected.path)) suspect(*path);
}

void PathSet::handle(const PathList& list) {
  requireWellFormed(!search_, "a list of paths from the follower");
  Paths listed;
  for (const ListedPath& entry : list.paths) {
    std::shared_ptr<Path> path = find(entry.path);
    std::erase(paths_, path);
    if (!path) path = probes_.takePath(entry);
    if (path) listed.push_back(std::move(path));
  }
  for (const std::shared_ptr<Path>& replaced : paths_) replaced->end();
  paths_ = std::move(listed);
  verdict_ = list.verdict;
  whyUnreachable_ = list.whyUnreachable;
  observer_.routesChanged();
}

void PathSet::serveProbes(Liveness peer) {
  for (const auto& [candidate, taken] : probes_.creating()) search_->noteSlowStart(candidate, taken);
  const Probes::Results results = probes_.serve(peer);
  if (!search_) return;
  for (const FailedProbe& failed : results.failed) search_->noteFailed(failed);
  for (const std::shared_ptr<Path>& path : results.passed) admit(path);
}

void PathSet::search() {
  if (!search_ || !scope_.link.hasSocket()) return;
  if (!began_) began_ = scope_.context.loop.now();
  const bool hasNoPath =
      verdict_ == Verdict::kRdma && paths_.empty() && !tcpAllowed(scope_.local(), scope_.remote, true);
  for (const auto& [candidate, failures] : search_->takeDue(hasNoPath)) probes_.start(candidate, failures);
  if (verdict_ != Verdict::kSearching) return;
  if (const std::optional<Verdict> verdict = firstVerdict()) settle(*verdict);
}

void PathSet::admit(std::shared_ptr<Path> path) {
  const Candidate candidate = path->candidate();
  search_->notePassed(candidate);
  // Replacing a path in use disturbs its connections, so rank alone counts only before there are any.
  const auto merit = [&](const Candidate& of) {
    return std::pair(search_->merit(of), verdict_ == Verdict::kSearching ? kMaxCandidates - search_->rank(of) : 0);
  };
  const auto rival =
      std::ranges::find_if(paths_, [&](const auto& known) { return sameHalves(known->candidate(), candidate); });
  if (rival == paths_.end()) {
    paths_.push_back(std::move(path));
    return publish();
  }
  if (merit(candidate) > merit((*rival)->candidate())) {
    std::swap(*rival, path);
    publish();
  }
  sayNotNeeded(*path);
}

void PathSet::sayNotNeeded(Path& path) {
  path.end();
  scope_.link.send(PathEnded{scope_.trafficClass, path.id()});
}

// Empty while it is too early to say.
std::optional<Verdict> PathSet::firstVerdict() {
  EventLoop& loop = scope_.context.loop;
  if (search_->covered()) {
    if (!coveredAt_) coveredAt_ = loop.now();
    if (!probes_.empty() && !loop.reachedOrWakeAt(*coveredAt_ + kWaitForBetterPath)) return std::nullopt;
    return Verdict::kRdma;
  }
  if (!search_->exhausted()) return std::nullopt;

  const History& history = scope_.context.history;
  const bool hasOrHadPath = !paths_.empty() || history.hostsReached.contains(scope_.remote.hostId);
  if (paths_.empty()) {
    if (!exhaustedAt_) exhaustedAt_ = loop.now();
    const Detour detour = observer_.seekDetour();
    if (detour == Detour::kFound) return hasOrHadPath ? Verdict::kRdma : Verdict::kRelayed;
    if (detour == Detour::kNotYet && !loop.reachedOrWakeAt(*exhaustedAt_ + kWaitForDetour)) return std::nullopt;
  }
  const bool endsTheJob =
      !hasOrHadPath && !tcpAllowed(scope_.local(), scope_.remote, history.hostsOnTcp.contains(scope_.remote.hostId));
  const std::vector<FailedProbe> failures = search_->failures();
  // Descriptors and threads may come back at any time, and a connection that has waited too long names their limit.
  if (endsTheJob && std::ranges::count(failures, FailedProbe::Cause::kShortage, &FailedProbe::cause) > 0)
    return std::nullopt;
  const bool mayChange = (endsTheJob && !scope_.local().halves.empty() && !scope_.remote.halves.empty()) ||
                         std::ranges::any_of(failures, &FailedProbe::isShortage);
  if (mayChange && !loop.reachedOrWakeAt(*began_ + kLeastSearchBeforeFailing)) return std::nullopt;
  if (hasOrHadPath) return Verdict::kRdma;
  return endsTheJob ? Verdict::kUnreachable : Verdict::kTcp;
}

void PathSet::settle(Verdict verdict) {
  verdict_ = verdict;
  if (verdict == Verdict::kUnreachable) {
    const Warning why = explainNoPath(scope_.local(), scope_.remote, search_->failures());
    whyUnreachable_ =
        lineOf(scope_.trafficClass == 0 ? why : why.after(format("in traffic class %u, ", scope_.trafficClass)));
  }
  std::ranges::stable_sort(paths_, {}, [&](const auto& path) { return search_->rank(path->candidate()); });
  publish();
  const auto tellBoth = [&](const Finding& finding) {
    scope_.context.sayOnce(finding.warning(), finding.serious());
    scope_.link.send(Notice{lineOf(finding.warning()), finding.serious()});
  };
  if (verdict == Verdict::kRelayed)
    if (const std::optional<Finding> finding = explainRelay(scope_.local(), scope_.remote, search_->failures()))
      tellBoth(*finding);
  if (paths_.empty() || scope_.local().hostId == scope_.remote.hostId) return;
  for (const Finding& finding : pathFindings(scope_.local(), scope_.remote, candidatesOf(inUse()), search_->failures()))
    tellBoth(finding);
}

void PathSet::publish() {
  search_->setProven(candidatesOf(paths_));
  if (verdict_ == Verdict::kSearching) return;
  if (!paths_.empty()) {
    verdict_ = Verdict::kRdma;
    whyUnreachable_.clear();
  }
  PathList list{.trafficClass = scope_.trafficClass, .verdict = verdict_, .whyUnreachable = whyUnreachable_};
  for (const std::shared_ptr<Path>& path : paths_) list.paths.push_back({path->id(), path->roundTrip()});
  scope_.link.send(list);
  observer_.routesChanged();
}

void PathSet::checkAnswers(Liveness peer) {
  failWhere([&](Path& path) {
    // To tell a lost control link from a lost host or process.
    if (peer == Liveness::kHungUp || peer == Liveness::kUnreachable) path.noteDemand();
    return path.checkAnswers(paths_.size() == 1);
  });
}

void PathSet::noteHostChanged() {
  failWhere([](Path& path) { return path.checkLocalHalf(); });
  if (search_) search_->restart();
  observer_.routesChanged();
}

void PathSet::noteHalfLost(HalfKey half, const std::string& evidence) {
  failWhere([&](Path& path) { return path.candidate().local.half == half ? std::optional(evidence) : std::nullopt; });
}

void PathSet::noteDetourFound() {
  if (!search_ || (verdict_ != Verdict::kTcp && verdict_ != Verdict::kUnreachable)) return;
  whyUnreachable_.clear();
  settle(Verdict::kRelayed);
}

void PathSet::suspect(const Path& path) {
  if (search_) {
    search_->suspect(path.candidate());
  } else {
    scope_.link.send(PathSuspected{scope_.trafficClass, path.id()});
  }
}

// Failing one path can end others.
void PathSet::failWhere(const std::function<std::optional<std::string>(Path&)>& findEvidence) {
  for (const std::shared_ptr<Path>& path : Paths(paths_)) {
    const std::optional<std::string> evidence = path->alive() ? findEvidence(*path) : std::nullopt;
    if (!evidence) continue;
    const PathFault fault{.evidence = halfOfHost(scope_.local(), path->candidate().local.half) + ": " + *evidence};
    scope_.link.send(PathEnded{scope_.trafficClass, path->id(), fault});
    remove(path, fault);
  }
}

void PathSet::remove(const std::shared_ptr<Path>& path, const std::optional<PathFault>& fault) {
  if (fault) {
    scope_.context.troubledHalves.insert(path->candidate().local.half);
    observer_.pathLost(*path, fault->evidence, search_ ? search_->noteLost(path->candidate()) : 0s);
    dropSparesSharingAHalf(*path);
  }
  path->end();
  std::erase(paths_, path);
  scope_.context.loop.repeatWithin(0s);
  observer_.routesChanged();
  if (!search_) return;
  search_->restart();
  publish();
}

// Nothing says which half is at fault, and a spare path has not been heard from since its probe. The search proves
// again those that still work.
void PathSet::dropSparesSharingAHalf(const Path& failed) {
  const Paths used = inUse();
  for (const std::shared_ptr<Path>& path : Paths(paths_)) {
    const bool spare = path.get() != &failed && std::ranges::count(used, path) == 0;
    if (!spare || !shareAHalf(path->candidate(), failed.candidate())) continue;
    std::erase(paths_, path);
    sayNotNeeded(*path);
  }
}

Route PathSet::routeOnPaths(HalfKey preferred, const Paths& avoided) const {
  if (verdict_ == Verdict::kSearching) return {};
  Paths allowed = paths_;
  for (const std::shared_ptr<Path>& shunned : avoided)
    std::erase_if(allowed, [&](const auto& path) { return shareAHalf(path->candidate(), shunned->candidate()); });

  Route route{Route::Kind::kRdma};
  for (const size_t index : choosePaths(scope_.local(), scope_.remote, candidatesOf(allowed), preferred))
    route.paths.push_back(allowed[index]);
  return route.paths.empty() ? Route{} : route;
}

Route PathSet::route(HalfKey preferred, const Paths& avoided) const {
  if (verdict_ == Verdict::kSearching) return {};
  if (Route onPaths = routeOnPaths(preferred, avoided); onPaths.exists()) return onPaths;
  if (tcpAllowed(scope_.local(), scope_.remote, verdict_ != Verdict::kUnreachable)) return {Route::Kind::kTcp};
  return avoided.empty() ? Route{} : routeOnPaths(preferred);
}

Paths PathSet::inUse() const {
  Paths used;
  for (const HalfSummary& half : scope_.local().halves)
    for (const std::shared_ptr<Path>& path : route(half.key).paths)
      if (std::ranges::count(used, path) == 0) used.push_back(path);
  return used;
}

std::shared_ptr<Path> PathSet::find(PathId id) const {
  const auto found = std::ranges::find(paths_, id, &Path::id);
  return found == paths_.end() ? nullptr : *found;
}

}  // namespace spark::inline paths
