// Probes every pair of ports, with a session for each port. A job's transport would stop once it had enough paths.
#include <set>

#include "tools/cluster/cabling.h"
#include "tools/cluster/surveying.h"
#include "topology/subnets.h"

namespace spark::cluster {
namespace {

constexpr Duration kLookGap = 200ms;
// A candidate that failed is tried again half a second later, and that can take a second more.
constexpr Duration kTimeForSecondTries = 1500ms;
// With no news for this long, the probes are given up. A blocked control link takes less to be refused.
constexpr Duration kProbePatience = 20s;
constexpr Duration kLongestProbing = 120s;

size_t countResults(const std::vector<ProbeResults>& news) {
  size_t count = 0;
  for (const ProbeResults& ofHost : news)
    for (const SessionResults& session : ofHost.sessions)
      for (const ProbeResult& peer : session.peers)
        count += 1 + (peer.settled ? 1 : 0) + peer.paths.size() + peer.failed.size();
  return count;
}

bool mayHaveArpFlux(const SurveyedHost& host) {
  for (const HalfSummary& half : host.summary.halves)
    for (const GidSummary& entry : half.gids)
      if (half.up && exposedToArpFlux(host.summary, half, entry)) return true;
  return false;
}

std::vector<SessionPlan> probePlans(const HostSummary& host, bool alsoIpv4) {
  std::vector<SessionPlan> plans;
  std::optional<uint8_t> port;
  for (const HalfSummary& half : host.halves) {
    if (!half.up) continue;
    if (std::exchange(port, half.port) != half.port) plans.push_back({.purpose = SessionPlan::Purpose::kProbe});
    plans.back().halves.push_back(half.key);
  }
  for (SessionPlan plan : alsoIpv4 ? plans : std::vector<SessionPlan>()) {
    plan.purpose = SessionPlan::Purpose::kProbeIpv4;
    plans.push_back(plan);
  }
  return plans;
}

using Pairs = std::set<std::pair<size_t, size_t>>;  // of hosts, the lower first

// Probes of dead candidates keep a core busy, so a host has at most one peer for each of its cores at a time. Sparks
// then need a single round.
std::vector<Pairs> planProbeRounds(const AgentPool& agents) {
  const auto hasRoom = [&](const Pairs& round, size_t host) {
    const auto busy = std::count_if(round.begin(), round.end(),
                                    [&](const auto& pair) { return pair.first == host || pair.second == host; });
    return busy == 0 || busy < agents.members()[host].description.cores;
  };
  std::vector<Pairs> rounds;
  for (size_t first = 0; first < agents.members().size(); first++) {
    for (size_t second = first + 1; second < agents.members().size(); second++) {
      auto round = std::find_if(rounds.begin(), rounds.end(),
                                [&](const Pairs& pairs) { return hasRoom(pairs, first) && hasRoom(pairs, second); });
      if (round == rounds.end()) round = rounds.emplace(round);
      round->emplace(first, second);
    }
  }
  return rounds;
}

class Prober {
 public:
  Prober(AgentPool& agents, const Survey& survey, const Pairs& pairs)
      : agents_(agents),
        pairs_(pairs),
        survey_{.hosts = survey.hosts},
        alsoIpv4_(std::any_of(survey.hosts.begin(), survey.hosts.end(), mayHaveArpFlux)) {
    for (const SurveyedHost& host : survey.hosts) plans_.push_back(probePlans(host.summary, alsoIpv4_));
  }

  std::vector<Reach> run() {
    std::vector<AgentPool::Question> questions = firstLooks(open());
    Time deadline = SteadyClock().now() + kLongestProbing;
    Time lastResult = SteadyClock().now();
    for (size_t results = 0;;) {
      const std::vector<ProbeResults> news = agents_.ask<ProbeResults>(questions);
      take(news);
      const Time now = SteadyClock().now();
      if (const size_t count = countResults(news); std::exchange(results, std::max(results, count)) < count)
        lastResult = now;
      const bool finished = std::all_of(survey_.reaches.begin(), survey_.reaches.end(),
                                        [](const Reach& reach) { return reach.finished; });
      if (now >= std::min(deadline, lastResult + kProbePatience) || (finished && looksWhole()))
        return std::move(survey_.reaches);
      if (finished) deadline = std::min(deadline, now + kTimeForSecondTries);
      for (AgentPool::Question& question : questions) question.request = PollProbes{};
      agents_.pause(kLookGap);
    }
  }

 private:
  std::vector<Handles> open() {
    std::vector<AgentPool::Question> questions;
    for (size_t host = 0; host < plans_.size(); host++) questions.push_back({host, OpenSessions{plans_[host]}});
    std::vector<Handles> handles = agents_.ask<Handles>(questions);
    for (size_t host = 0; host < plans_.size(); host++) requireEverySession(host, handles[host].sessions.size());
    return handles;
  }

  void requireEverySession(size_t host, size_t sessions) const {
    if (sessions != plans_[host].size()) throw agents_.nonsenseFrom(host, "the wrong number of sessions");
  }

  bool isPaired(size_t host, size_t other) const { return pairs_.contains(std::minmax(host, other)); }

  // The host and session of each that this session calls. Both ends call, as in a job, since a firewall may let only
  // one.
  std::vector<std::pair<size_t, size_t>> callees(size_t host, size_t session) const {
    std::vector<std::pair<size_t, size_t>> found;
    for (size_t other = 0; other < plans_.size(); other++)
      for (size_t theirs = 0; isPaired(host, other) && theirs < plans_[other].size(); theirs++)
        if (plans_[other][theirs].purpose == plans_[host][session].purpose) found.emplace_back(other, theirs);
    return found;
  }

  std::vector<AgentPool::Question> firstLooks(const std::vector<Handles>& handles) const {
    std::vector<AgentPool::Question> questions;
    for (size_t host = 0; host < plans_.size(); host++) {
      PollProbes look;
      for (size_t session = 0; session < plans_[host].size(); session++) {
        look.sessions.emplace_back();
        for (const auto& [other, theirs] : callees(host, session))
          look.sessions.back().push_back(handles[other].sessions[theirs]);
      }
      questions.push_back({host, look});
    }
    return questions;
  }

  void take(const std::vector<ProbeResults>& news) {
    survey_.reaches.clear();
    for (size_t host = 0; host < news.size(); host++) requireEverySession(host, news[host].sessions.size());
    for (const auto& [first, second] : pairs_) {
      Reach& reach = survey_.reaches.emplace_back(Reach{.first = first, .second = second});
      if (alsoIpv4_) reach.ipv4Paths.emplace();
      addView(reach, first, second, news[first]);
      addView(reach, second, first, news[second]);
    }
  }

  // Both ends know the paths. Only the one that led the search knows what failed.
  void addView(Reach& reach, size_t host, size_t other, const ProbeResults& news) const {
    size_t calls = 0;
    size_t seen = 0;
    size_t refused = 0;
    std::string refusal;
    for (size_t session = 0; session < news.sessions.size(); session++) {
      const SessionResults& ofSession = news.sessions[session];
      const auto called = callees(host, session);
      for (size_t call = 0; call < called.size(); call++) {
        if (called[call].first != other) continue;
        calls++;
        if (call >= ofSession.refusals.size() || ofSession.refusals[call].empty()) continue;
        refused++;
        refusal = ofSession.refusals[call];
      }
      for (const ProbeResult& result : ofSession.peers) {
        if (result.hostId != agents_.members()[other].description.hostId) continue;
        seen++;
        addResult(reach, host == reach.first, plans_[host][session].purpose, result);
      }
    }
    if (seen == 0 && refused > 0 && refused == calls) {
      reach.noControlLink = reach.noControlLink.value_or(refusal);
    } else if (seen < calls) {
      reach.finished = false;
    }
  }

  static void addResult(Reach& reach, bool byFirst, SessionPlan::Purpose purpose, const ProbeResult& result) {
    reach.finished = reach.finished && result.settled;
    const bool ipv4 = purpose == SessionPlan::Purpose::kProbeIpv4;
    std::vector<Candidate>& paths = ipv4 ? *reach.ipv4Paths : reach.paths;
    if (byFirst) paths.insert(paths.end(), result.paths.begin(), result.paths.end());
    if (ipv4) return;
    for (const FailedProbe& probe : result.failed)
      reach.failed.push_back(
          byFirst ? probe : FailedProbe{reversed(probe.candidate), probe.cause, !probe.atRemote, probe.detail});
  }

  // Nothing is missing that one lost packet could explain.
  bool looksWhole() const {
    const Cabling cabling(survey_);
    const auto whole = [&](const Link& link) { return link.paths.size() >= pathsToExpect(survey_, link); };
    const auto inUse = [&](PortId port) { return !cabling.reachedFrom(port).empty() || callees(port.host, 0).empty(); };
    return cabling.everyPairJoined && std::all_of(cabling.links.begin(), cabling.links.end(), whole) &&
           std::all_of(cabling.ports.begin(), cabling.ports.end(), inUse);
  }

  AgentPool& agents_;
  const Pairs& pairs_;
  Survey survey_;
  const bool alsoIpv4_;
  std::vector<std::vector<SessionPlan>> plans_;
};

}  // namespace

std::vector<Reach> probePairs(AgentPool& agents, const Survey& survey) {
  std::vector<Reach> reaches;
  for (const Pairs& pairs : planProbeRounds(agents))
    for (Reach& reach : Prober(agents, survey, pairs).run()) reaches.push_back(std::move(reach));
  std::ranges::sort(reaches, {}, [](const Reach& reach) { return std::pair(reach.first, reach.second); });
  return reaches;
}

}  // namespace spark::cluster
