#include "tools/cluster/surveying.h"

#include "tools/cluster/cabling.h"
#include "tools/cluster/speed.h"

namespace spark::cluster {
namespace {

SessionPair sessionsFor(const Measurement& measurement) {
  SessionPair pair{measurement.link.first.host, measurement.link.second.host};
  for (const Trial& trial : measurement.trials) {
    SessionPlan& ours = pair.firstPlans.emplace_back(SessionPlan{.purpose = SessionPlan::Purpose::kMeasure});
    SessionPlan& theirs = pair.secondPlans.emplace_back(SessionPlan{.purpose = SessionPlan::Purpose::kMeasure});
    for (const Candidate& path : trial.paths) {
      ours.halves.push_back(path.local.half);
      ours.paths.push_back(path);
      theirs.halves.push_back(path.remote.half);
      theirs.paths.push_back(reversed(path));
    }
  }
  return pair;
}

void connectTrials(AgentPool& agents, std::vector<Measurement>& round) {
  std::vector<SessionPair> pairs;
  for (const Measurement& measurement : round) pairs.push_back(sessionsFor(measurement));
  const std::vector<std::vector<JoinedSession>> joined = joinSessions(agents, pairs);
  for (size_t index = 0; index < round.size(); index++) {
    for (size_t session = 0; session < joined[index].size(); session++) {
      Trial& trial = round[index].trials[session];
      trial.failure = joined[index][session].failure;
      if (trial.failure.empty() && joined[index][session].paths.size() < trial.paths.size())
        trial.failure = "only one of the halves passed a second probe";
    }
  }
}

void record(Trial& trial, Flow flow, const Outcome& first, const Outcome& second) {
  trial.failure = first.failure.empty() ? second.failure : first.failure;
  trial.samples[flow].push_back(
      {first.mbps + second.mbps,
       {first.counted.packets + second.counted.packets, first.counted.lossEvents + second.counted.lossEvents,
        first.counted.congestionEvents + second.counted.congestionEvents},
       (first.counted.packets == 0) != (second.counted.packets == 0)});
}

// One run on each link that needs one. False if none does.
bool runOnce(AgentPool& agents, const Survey& survey, std::vector<Measurement>& round, Duration duration) {
  std::vector<std::pair<Trial*, Flow>> runs;
  std::vector<AgentPool::Question> questions;
  for (Measurement& measurement : round) {
    const std::optional<NextRun> next = nextRun(survey, measurement);
    if (!next) continue;
    runs.emplace_back(&measurement.trials[next->trial], next->flow);
    Run run{.session = static_cast<uint8_t>(next->trial),
            .sends = next->flow != kBackward,
            .receives = next->flow != kForward,
            .duration = duration};
    questions.push_back({measurement.link.first.host, run});
    std::swap(run.sends, run.receives);
    questions.push_back({measurement.link.second.host, run});
  }
  const std::vector<Outcome> outcomes = agents.ask<Outcome>(questions, timeForRun(duration));
  for (size_t index = 0; index < runs.size(); index++)
    record(*runs[index].first, runs[index].second, outcomes[2 * index], outcomes[2 * index + 1]);
  return !runs.empty();
}

}  // namespace

std::vector<SurveyedHost> examineHosts(AgentPool& agents) {
  std::vector<SurveyedHost> hosts;
  for (Examined& examined : agents.askAll<Examined>(Examine{})) {
    const AgentPool::Member& member = agents.members()[hosts.size()];
    examined.examination.version = member.version;
    hosts.push_back(makeSurveyedHost(member.name, std::move(examined.examination)));
  }
  return hosts;
}

std::vector<BootstrapCall> callBootstraps(AgentPool& agents, const Survey& survey) {
  const auto cannotBeCalled = [](const BootstrapChoice& choice) {
    return choice.interface.empty() || choice.staysOnHost() || choice.address.isV6LinkLocal();
  };
  std::vector<std::vector<BootstrapChoice>> choices;
  std::vector<AgentPool::Question> questions;
  for (const SurveyedHost& host : survey.hosts) {
    std::vector<BootstrapChoice>& own = choices.emplace_back(bootstrapChoices(host.examination));
    // No job spans hosts then, and that host has a finding of its own.
    if (own.empty() || cannotBeCalled(own[0])) return {};
    std::erase_if(own, cannotBeCalled);
    OpenPorts request;
    for (const BootstrapChoice& choice : own) request.addresses.push_back(choice.address);
    questions.push_back({questions.size(), request});
  }
  const std::vector<OpenedPorts> opened = agents.ask<OpenedPorts>(questions);

  std::vector<BootstrapCall> calls;
  for (AgentPool::Question& question : questions) {
    CallPorts request;
    for (size_t to = 0; to < opened.size(); to++)
      for (size_t at = 0; at < std::min(choices[to].size(), opened[to].ports.size()); at++) {
        if (to == question.member || opened[to].ports[at].number == 0) continue;
        request.ports.push_back({choices[to][at].address, opened[to].ports[at].number});
        calls.push_back({question.member, to, choices[to][at]});
      }
    question.request = request;
  }
  std::vector<CalledPorts> called = agents.ask<CalledPorts>(questions, kCallTime);
  std::vector<size_t> taken(called.size());
  for (BootstrapCall& call : calls) {
    if (taken[call.from] == called[call.from].failures.size()) throw agents.nonsenseFrom(call.from, "too few calls");
    call.failure = called[call.from].failures[taken[call.from]++];
  }
  return calls;
}

std::vector<std::vector<JoinedSession>> joinSessions(AgentPool& agents, const std::vector<SessionPair>& pairs) {
  std::vector<AgentPool::Question> questions;
  for (const SessionPair& pair : pairs) {
    questions.push_back({pair.first, OpenSessions{pair.firstPlans}});
    questions.push_back({pair.second, OpenSessions{pair.secondPlans}});
  }
  const std::vector<Handles> handles = agents.ask<Handles>(questions);
  for (size_t index = 0; index < questions.size(); index++)
    questions[index].request = Join{handles[index ^ 1].sessions};
  const std::vector<Joined> joined = agents.ask<Joined>(questions, kJoinTime);

  std::vector<std::vector<JoinedSession>> results;
  for (size_t index = 0; index < questions.size(); index++) {
    const std::vector<JoinedSession>& sessions = joined[index].sessions;
    if (sessions.size() != pairs[index / 2].firstPlans.size())
      throw agents.nonsenseFrom(questions[index].member, "the wrong number of sessions");
    if (index % 2 == 0) results.push_back(sessions);
    for (size_t session = 0; session < sessions.size(); session++)
      if (results.back()[session].failure.empty()) results.back()[session].failure = sessions[session].failure;
  }
  return results;
}

std::vector<Measurement> measureLinks(AgentPool& agents, const Survey& survey, Duration eachRun, Progress& progress) {
  // A probe that is still being tried would show in the counters.
  agents.askAll<Handles>(OpenSessions{});

  std::vector<Measurement> measurements;
  const std::vector<std::vector<Link>> rounds = planRounds(Cabling(survey));
  for (size_t number = 0; number < rounds.size(); number++) {
    std::vector<Measurement> round;
    for (const Link& link : rounds[number]) round.push_back(planMeasurement(link));
    std::string step = format("Measuring, round %zu of %zu ", number + 1, rounds.size());
    progress.show(step);
    connectTrials(agents, round);
    while (runOnce(agents, survey, round, eachRun)) progress.show(step += '.');
    measurements.insert(measurements.end(), round.begin(), round.end());
  }
  return measurements;
}

}  // namespace spark::cluster
