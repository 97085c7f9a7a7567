#include "tools/tune/agent_testbed.h"

#include <algorithm>

#include "spark/collnet_limits.h"
#include "spark/text.h"
#include "tools/cluster/sweep.h"
#include "topology/wording.h"

namespace spark::tune {
namespace {

using State = cluster::RankReport::State;

// The plugin's request for quick wake-ups begins within 0.4 s of its first message.
constexpr Duration kWarmUpTime = 500ms;
// An agent may first have to end a rank that does not listen.
constexpr Duration kTimeToStopRank = 10s;

// The one half of each port that is behind the first PCIe link.
std::string firstHalves(const HostSummary& host) {
  uint8_t link = UINT8_MAX;
  for (const HalfSummary& half : host.halves)
    if (half.up) link = std::min(link, half.link);
  std::vector<std::string> names;
  for (const HalfSummary& half : host.halves)
    if (half.up && half.link == link) names.push_back(half.name);
  return join(names, ",");
}

}  // namespace

nccl::Release releaseOf(const cluster::RankFacts& facts) {
  const auto code = static_cast<int>(facts.nccl);
  return {code / 10000, code / 100 % 100, code % 100};
}

Environment environmentOfRank(Examination host, const cluster::StartRank& plan) {
  // A container does not see the host's nccl.conf.
  if (!plan.image.empty() && host.variables)
    std::erase_if(*host.variables, [](const NcclVariable& variable) { return !variable.file.empty(); });
  return host.environment();
}

std::vector<std::string> AgentTestbed::variablesFor(const Contender& contender, size_t host) const {
  const cluster::SurveyedHost& surveyed = survey_.hosts[host];
  std::vector<std::string> variables = contender.variables;
  // Left to itself NCCL may start up over a half, which on a ring does not reach every host.
  if (valueIn(environmentOfRank(surveyed.examination, plan_), "NCCL_SOCKET_IFNAME").empty())
    variables.push_back("NCCL_SOCKET_IFNAME==" + surveyed.summary.contacts.front().interface);
  if (contender.oneHalf) variables.push_back("NCCL_IB_HCA==" + firstHalves(surveyed.summary));
  if (contender.network != Contender::Network::kPlugin) return variables;

  Profile profile = profile_;
  profile.adjustments = contender.adjustments;
  profile.rules = contender.rules;
  if (contender.triesCollNet || profile.usesCollNet()) variables.push_back(format("%s=1", kCollNetVariable));
  variables.insert(variables.end(),
                   {"NCCL_NET_PLUGIN=spark", "NCCL_NET=spark", kProfileVariable + ("=" + profile.text())});
  return variables;
}

AgentTestbed::Questions AgentTestbed::toAll(const cluster::Message& request) const {
  Questions questions;
  for (size_t host = 0; host < plan_.ranks; host++) questions.push_back({host, request});
  return questions;
}

std::optional<Trouble> AgentTestbed::troubleIn(const cluster::RankReport& news, size_t host) const {
  const std::string onHost = "on " + survey_.hosts[host].name + ", ";
  switch (news.state) {
    case State::kUnable: throw Failure(Failure::Kind::kRemote, onHost + news.detail);
    case State::kFailed: return Trouble{Trouble::Kind::kFailed, onHost + news.detail};
    case State::kWrongValue: return Trouble{Trouble::Kind::kWrongValue, onHost + news.detail};
    case State::kOverMemory:
      return Trouble{Trouble::Kind::kOverMemory,
                     onHost + "more than " + cluster::sizeText(plan_.memoryLimit) + "; --memory raises the limit"};
    default: return std::nullopt;
  }
}

std::optional<Trouble> AgentTestbed::run(Questions questions, std::vector<cluster::RankReport>& news) {
  news.assign(plan_.ranks, {});
  const Time deadline = now() + plan_.timeout;
  for (;;) {
    const std::vector<cluster::RankReport> answers = agents_.ask<cluster::RankReport>(questions, kTimeToStopRank);
    for (size_t index = 0; index < answers.size(); index++) news[questions[index].member] = answers[index];
    // A rank that fails takes others with it, and a wrong value must not be lost among those.
    for (const State state : {State::kUnable, State::kWrongValue, State::kOverMemory, State::kFailed})
      if (const auto found = std::ranges::find(news, state, &cluster::RankReport::state); found != news.end())
        return troubleIn(*found, static_cast<size_t>(found - news.begin()));

    questions.clear();
    std::vector<std::string> waiting, silent;
    for (size_t host = 0; host < news.size(); host++) {
      if (news[host].state == State::kDone) continue;
      questions.push_back({host, cluster::AwaitRank{}});
      (news[host].state == State::kSilent ? silent : waiting).push_back(survey_.hosts[host].name);
    }
    if (questions.empty()) return std::nullopt;
    if (now() < deadline) continue;
    return Trouble{Trouble::Kind::kHung, (silent.empty() ? "NCCL did not return on " + listSome(waiting, 4)
                                                         : "the rank did not run on " + listSome(silent, 4)) +
                                             format(" for %g s; --timeout sets how long to wait",
                                                    std::chrono::duration<double>(plan_.timeout).count())};
  }
}

void AgentTestbed::requireOneRelease(const std::vector<cluster::RankReport>& news) const {
  for (size_t host = 0; host < news.size(); host++) {
    if (!news[host].facts) throw agents_.nonsenseFrom(host, "a rank that says nothing of itself");
    if (news[host].facts->nccl == news[0].facts->nccl) continue;
    throw Failure(
        Failure::Kind::kRemote,
        format("%s has NCCL %s and %s has %s. Name one that every host has, with --nccl FILE or --image IMAGE",
               survey_.hosts[0].name.c_str(), releaseOf(*news[0].facts).text().c_str(),
               survey_.hosts[host].name.c_str(), releaseOf(*news[host].facts).text().c_str()));
  }
}

std::optional<Trouble> AgentTestbed::start(const Contender& contender) {
  stop();
  Questions questions;
  for (uint32_t host = 0; host < plan_.ranks; host++) {
    cluster::StartRank plan = plan_;
    plan.network = contender.network;
    plan.variables = variablesFor(contender, host);
    plan.rank = host;
    questions.push_back({host, plan});
  }
  std::vector<cluster::RankReport> news;
  if (std::optional<Trouble> trouble = run(questions, news)) return trouble;
  requireOneRelease(news);
  facts_ = *news[0].facts;
  if (std::optional<Trouble> trouble = run(toAll(cluster::JoinRanks{facts_.id}), news)) return trouble;
  return warmUp();
}

std::optional<Trouble> AgentTestbed::warmUp() {
  std::optional<Time> until;  // from when the first collective has connected
  while (!until || now() < *until) {
    const std::variant<Timing, Trouble> result = time({.bytes = 4096}, 1, std::nullopt);
    if (const auto* trouble = std::get_if<Trouble>(&result)) return *trouble;
    if (!until) until = now() + kWarmUpTime;
  }
  return std::nullopt;
}

std::variant<Timing, Trouble> AgentTestbed::time(const Cell& cell, uint32_t operations,
                                                 const std::optional<TunerChoice>& choice) {
  std::vector<cluster::RankReport> news;
  if (std::optional<Trouble> trouble = run(toAll(cluster::TimeCollective{cell, operations, choice, ++salt_}), news))
    return *trouble;
  const Duration slowest = std::ranges::max(news, {}, &cluster::RankReport::each).each;
  return Timing{std::chrono::duration<double, std::micro>(std::max(slowest, 1ns)).count(), news[0].chosen};
}

void AgentTestbed::stop() { agents_.ask<cluster::RankReport>(toAll(cluster::StopRank{}), kTimeToStopRank); }

}  // namespace spark::tune
