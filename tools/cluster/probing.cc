// Probes every pair of ports, with a lane for each port. A job's transport would stop once it had enough paths.
#include "tools/cluster/cabling.h"
#include "tools/cluster/surveying.h"
#include "topology/subnets.h"

namespace spark::cluster {
namespace {

constexpr Duration kLookGap = 200ms;
// A candidate that failed is tried again half a second later, and that can take a second more.
constexpr Duration kTimeForSecondTries = 1500ms;
constexpr Duration kLeastProbeTime = 10s;  // longer than a blocked control link takes to be given up
constexpr Duration kProbeTimeForEachHost = 1s;

bool mayHaveArpFlux(const SurveyedHost& host) {
  for (const HalfSummary& half : host.summary.halves)
    for (const GidSummary& entry : half.gids)
      if (half.up && exposedToArpFlux(host.summary, half, entry)) return true;
  return false;
}

std::vector<LanePlan> probePlans(const HostSummary& host, bool alsoIpv4) {
  std::vector<LanePlan> plans;
  std::optional<uint8_t> port;
  for (const HalfSummary& half : host.halves) {
    if (!half.up) continue;
    if (std::exchange(port, half.port) != half.port) plans.push_back({.purpose = LanePlan::Purpose::kProbe});
    plans.back().halves.push_back(half.key);
  }
  for (LanePlan plan : alsoIpv4 ? plans : std::vector<LanePlan>()) {
    plan.purpose = LanePlan::Purpose::kProbeIpv4;
    plans.push_back(plan);
  }
  return plans;
}

class Prober {
 public:
  Prober(Crew& crew, const Survey& survey)
      : crew_(crew),
        survey_{.hosts = survey.hosts},
        alsoIpv4_(std::any_of(survey.hosts.begin(), survey.hosts.end(), mayHaveArpFlux)) {
    for (const SurveyedHost& host : survey.hosts) plans_.push_back(probePlans(host.summary, alsoIpv4_));
  }

  std::vector<Reach> run() {
    std::vector<Crew::Question> questions = firstLooks(open());
    Time deadline = SteadyClock().now() + kLeastProbeTime + kProbeTimeForEachHost * std::ssize(plans_);
    for (;;) {
      take(crew_.ask<News>(questions));
      const Time now = SteadyClock().now();
      const bool finished = std::all_of(survey_.reaches.begin(), survey_.reaches.end(),
                                        [](const Reach& reach) { return reach.finished; });
      if (now >= deadline || (finished && looksWhole())) return std::move(survey_.reaches);
      if (finished) deadline = std::min(deadline, now + kTimeForSecondTries);
      for (Crew::Question& question : questions) question.request = Look{};
      crew_.pause(kLookGap);
    }
  }

 private:
  std::vector<Handles> open() {
    std::vector<Crew::Question> questions;
    for (size_t host = 0; host < plans_.size(); host++) questions.push_back({host, OpenLanes{plans_[host]}});
    std::vector<Handles> handles = crew_.ask<Handles>(questions);
    for (size_t host = 0; host < plans_.size(); host++) requireEveryLane(host, handles[host].lanes.size());
    return handles;
  }

  void requireEveryLane(size_t host, size_t lanes) const {
    if (lanes != plans_[host].size()) throw crew_.nonsenseFrom(host, "the wrong number of lanes");
  }

  // The host and lane of each that this lane calls. Both ends call, as in a job, since a firewall may let only one.
  std::vector<std::pair<size_t, size_t>> callees(size_t host, size_t lane) const {
    std::vector<std::pair<size_t, size_t>> found;
    for (size_t other = 0; other < plans_.size(); other++)
      for (size_t theirs = 0; other != host && theirs < plans_[other].size(); theirs++)
        if (plans_[other][theirs].purpose == plans_[host][lane].purpose) found.emplace_back(other, theirs);
    return found;
  }

  std::vector<Crew::Question> firstLooks(const std::vector<Handles>& handles) const {
    std::vector<Crew::Question> questions;
    for (size_t host = 0; host < plans_.size(); host++) {
      Look look;
      for (size_t lane = 0; lane < plans_[host].size(); lane++) {
        look.lanes.emplace_back();
        for (const auto& [other, theirs] : callees(host, lane))
          look.lanes.back().push_back(handles[other].lanes[theirs]);
      }
      questions.push_back({host, look});
    }
    return questions;
  }

  void take(const std::vector<News>& news) {
    survey_.reaches.clear();
    for (size_t host = 0; host < news.size(); host++) requireEveryLane(host, news[host].lanes.size());
    for (size_t first = 0; first < news.size(); first++) {
      for (size_t second = first + 1; second < news.size(); second++) {
        Reach& reach = survey_.reaches.emplace_back(Reach{.first = first, .second = second});
        if (alsoIpv4_) reach.ipv4Paths.emplace();
        addView(reach, first, second, news[first]);
        addView(reach, second, first, news[second]);
      }
    }
  }

  // Both ends know the paths. Only the one that led the search knows what failed.
  void addView(Reach& reach, size_t host, size_t other, const News& news) const {
    size_t calls = 0;
    size_t seen = 0;
    size_t refused = 0;
    std::string refusal;
    for (size_t lane = 0; lane < news.lanes.size(); lane++) {
      const LaneNews& ofLane = news.lanes[lane];
      const auto called = callees(host, lane);
      for (size_t call = 0; call < called.size(); call++) {
        if (called[call].first != other) continue;
        calls++;
        if (call >= ofLane.refusals.size() || ofLane.refusals[call].empty()) continue;
        refused++;
        refusal = ofLane.refusals[call];
      }
      for (const Sighting& sighting : ofLane.peers) {
        if (sighting.hostId != crew_.members()[other].description.hostId) continue;
        seen++;
        addSighting(reach, host == reach.first, plans_[host][lane].purpose, sighting);
      }
    }
    if (seen == 0 && refused > 0 && refused == calls) {
      reach.noControlLink = reach.noControlLink.value_or(refusal);
    } else if (seen < calls) {
      reach.finished = false;
    }
  }

  static void addSighting(Reach& reach, bool byFirst, LanePlan::Purpose purpose, const Sighting& sighting) {
    reach.finished = reach.finished && sighting.settled;
    const bool ipv4 = purpose == LanePlan::Purpose::kProbeIpv4;
    std::vector<Candidate>& paths = ipv4 ? *reach.ipv4Paths : reach.paths;
    if (byFirst) paths.insert(paths.end(), sighting.paths.begin(), sighting.paths.end());
    if (ipv4) return;
    for (const FailedProbe& probe : sighting.failed)
      reach.failed.push_back(
          byFirst ? probe : FailedProbe{reversed(probe.candidate), probe.cause, !probe.atRemote, probe.detail});
  }

  // Nothing is missing that one lost packet could explain.
  bool looksWhole() const {
    const Cabling cabling(survey_);
    const auto whole = [&](const Link& link) { return link.paths.size() >= pathsToExpect(survey_, link); };
    const auto inUse = [&](PortId port) { return !cabling.reachedFrom(port).empty(); };
    return cabling.everyPairJoined && std::all_of(cabling.links.begin(), cabling.links.end(), whole) &&
           std::all_of(cabling.ports.begin(), cabling.ports.end(), inUse);
  }

  Crew& crew_;
  Survey survey_;
  const bool alsoIpv4_;
  std::vector<std::vector<LanePlan>> plans_;
};

}  // namespace

std::vector<Reach> probePairs(Crew& crew, const Survey& survey) { return Prober(crew, survey).run(); }

}  // namespace spark::cluster
