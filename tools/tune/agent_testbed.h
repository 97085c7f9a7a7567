// The user's cluster, with a rank on each agent's host.
#pragma once

#include "tools/cluster/agent_pool.h"
#include "tools/cluster/survey.h"
#include "tools/tune/testbed.h"

namespace spark::tune {

class AgentTestbed final : public Testbed {
 public:
  // `plan` has what all ranks share. `profile` says what the cluster is; each contender adds its choices to it.
  AgentTestbed(cluster::AgentPool& agents, const cluster::Survey& survey, cluster::StartRank plan, Profile profile)
      : agents_(agents), survey_(survey), plan_(std::move(plan)), profile_(std::move(profile)) {}

  Time now() const override { return SteadyClock().now(); }
  std::optional<Trouble> start(const Contender& contender) override;
  std::variant<Timing, Trouble> time(const Cell& cell, uint32_t operations,
                                     const std::optional<TunerChoice>& choice) override;
  void stop();

  // Of rank 0, once a contender has started.
  const cluster::RankFacts& facts() const { return facts_; }

 private:
  using Questions = std::vector<cluster::AgentPool::Question>;

  std::vector<std::string> variablesFor(const Contender& contender, size_t host) const;
  Questions toAll(const cluster::Message& request) const;
  // Until every rank is done, or one is in trouble.
  std::optional<Trouble> run(Questions questions, std::vector<cluster::RankReport>& news);
  std::optional<Trouble> troubleIn(const cluster::RankReport& news, size_t host) const;
  void requireOneRelease(const std::vector<cluster::RankReport>& news) const;
  std::optional<Trouble> warmUp();

  cluster::AgentPool& agents_;
  const cluster::Survey& survey_;
  const cluster::StartRank plan_;
  const Profile profile_;
  cluster::RankFacts facts_;
  uint32_t salt_ = 0;
};

nccl::Release releaseOf(const cluster::RankFacts& facts);
// The user's settings, as a rank on that host gets them.
Environment environmentOfRank(Examination host, const cluster::StartRank& plan);

}  // namespace spark::tune
