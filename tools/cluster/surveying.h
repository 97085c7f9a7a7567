// Takes a survey through a pool of agents. Nothing here judges. Each step throws Failure if an agent is lost.
#pragma once

#include "tools/cluster/agent_pool.h"
#include "tools/cluster/progress.h"
#include "tools/cluster/survey.h"

namespace spark::cluster {

std::vector<SurveyedHost> examineHosts(AgentPool& agents);

// Between every port of each host and every port of each other.
std::vector<Reach> probePairs(AgentPool& agents, const Survey& survey);

// From each host to every other.
std::vector<BootstrapCall> callBootstraps(AgentPool& agents, const Survey& survey);

inline constexpr Duration kDoctorsRun = 250ms;
std::vector<Measurement> measureLinks(AgentPool& agents, const Survey& survey, Duration eachRun, Progress& progress);

struct SessionPair {
  size_t first = 0;  // members of the agents
  size_t second = 0;
  std::vector<SessionPlan> firstPlans;
  std::vector<SessionPlan> secondPlans;
};
// Opens each pair's sessions and connects them. The result has, for each pair, each session as the first host sees it.
std::vector<std::vector<JoinedSession>> joinSessions(AgentPool& agents, const std::vector<SessionPair>& pairs);

// How long an agent may take over a run of this length, which can stall as it starts and as it ends.
inline Duration timeForRun(Duration duration) { return duration + 2 * kStallTime; }

}  // namespace spark::cluster
