// The hidden command that the others start on each host. It obeys its standard input, and ends with it.
#include <unistd.h>

#include <cstdlib>

#include "settings/reading.h"
#include "spark/text.h"
#include "tools/cluster/caller.h"
#include "tools/cluster/session.h"
#include "tools/cluster/tcp_ports.h"
#include "tools/command.h"
#include "tools/setup/host_setup.h"
#include "tools/top/top_reader.h"
#include "tools/tune/gpu_users.h"
#include "tools/tune/profile_store.h"
#include "tools/tune/rank_keeper.h"
#include "topology/linux_host.h"
#include "transport/os/system_verbs.h"
#include "transport/os/thread.h"

namespace spark::cluster {
namespace {

class Agent {
 public:
  [[noreturn]] void serve() {
    for (;;) caller_.say(encodeLine(answer(caller_.take())));
  }

 private:
  Message answer(const std::string& line) {
    try {
      return std::visit([this](const auto& request) -> Message { return this->obey(request); }, decodeLine(line));
    } catch (const std::exception& error) {
      return Refusal{error.what()};
    }
  }

  Refusal obey(const auto& /*answer*/) { return {"an answer came in place of a request"}; }

  Description obey(const Describe& request) {
    caller_.setSilenceLimit(request.silenceLimit);
    for (const std::string& entry : request.variables) {
      const size_t equals = entry.find('=');
      if (entry.starts_with("NCCL_") && equals != std::string::npos)
        setenv(entry.substr(0, equals).c_str(), entry.c_str() + equals + 1, 0);
    }
    const Examination glance = glanceAtThisHost();
    settings_ = glance.reading().settings;
    halves_ = glance.host.halves;
    const HostSummary here = summarize(glance.host, *settings_);
    return {.name = here.name, .hostId = here.hostId, .cores = std::thread::hardware_concurrency()};
  }

  Examined obey(const Examine& /*request*/) { return {examineThisHost()}; }

  Handles obey(const OpenSessions& request) {
    // A probe of a dead address holds its transport up for a second.
    for (std::unique_ptr<Session>& session : std::exchange(sessions_, {}))
      startThread("spark-closer", [old = std::move(session)]() mutable { old.reset(); }).detach();
    Handles handles;
    for (const SessionPlan& plan : request.sessions)
      handles.sessions.push_back(
          sessions_.emplace_back(std::make_unique<Session>(settings_.value(), plan, halves_))->handle());
    return handles;
  }

  ProbeResults obey(const PollProbes& request) {
    ProbeResults news;
    for (size_t session = 0; session < sessions_.size(); session++)
      news.sessions.push_back(sessions_[session]->look(request.sessions.empty() ? std::vector<SessionHandle>()
                                                                                : request.sessions.at(session)));
    return news;
  }

  Joined obey(const Join& request) {
    std::vector<std::optional<JoinedSession>> results(sessions_.size());
    const auto unfinished = [&] { return std::any_of(results.begin(), results.end(), std::logical_not()); };
    for (const Time deadline = SteadyClock().now() + kJoinTime; unfinished() && SteadyClock().now() < deadline;) {
      for (size_t session = 0; session < sessions_.size(); session++)
        if (!results[session]) results[session] = sessions_[session]->join(request.sessions.at(session));
      std::this_thread::sleep_for(5ms);
    }
    const JoinedSession late{.failure = format("no connection was made within %d s", static_cast<int>(kJoinTime / 1s))};
    Joined joined;
    for (const std::optional<JoinedSession>& result : results) joined.sessions.push_back(result.value_or(late));
    return joined;
  }

  Outcome obey(const Run& request) { return sessions_.at(request.session)->run(request, counters()); }

  GpuUsers obey(const ListGpuUsers& /*request*/) { return {tune::findGpuUsers()}; }
  RankReport obey(const StartRank& request) { return rank_.start(request); }
  RankReport obey(const JoinRanks& request) { return rank_.pass(request); }
  RankReport obey(const TimeCollective& request) { return rank_.pass(request); }
  RankReport obey(const AwaitRank& /*request*/) { return rank_.await(); }
  RankReport obey(const StopRank& /*request*/) { return rank_.stop(); }
  ProfileStored obey(const StoreProfile& request) { return tune::storeProfile(request.text); }

  OpenedPorts obey(const OpenPorts& request) { return ports_.open(request); }
  CalledPorts obey(const CallPorts& request) { return callPorts(request); }
  TopReading obey(const ReadJobs& /*request*/) { return (jobs_ ? *jobs_ : jobs_.emplace()).read(); }
  SetupReport obey(const SetupOrder& request) { return setup::serveOrder(request); }

  Host& counters() {
    if (host_) return *host_;
    try {
      verbs_ = loadSystemVerbs();
    } catch (const Failure&) {
      // A job can run over TCP without it, and then there is nothing to count.
    }
    return host_.emplace(verbs_.get(), "");
  }

  Caller caller_;
  std::optional<Settings> settings_;
  std::vector<HalfInfo> halves_;
  std::unique_ptr<Verbs> verbs_;
  std::optional<LinuxHost> host_;
  std::vector<std::unique_ptr<Session>> sessions_;
  tune::RankKeeper rank_;
  TcpPorts ports_;
  std::optional<TopReader> jobs_;
};

class AgentCommand final : public Command {
 public:
  Usage usage() override { return {.name = "agent", .examples = {"spark-net doctor spark-b"}}; }

  Exit run(Console& /*console*/) override {
    if (isatty(STDIN_FILENO) == 1)
      throw Failure(Failure::Kind::kUsage,
                    "agent is an internal command, which the others start on each host. See spark-net --help");
    Agent().serve();
  }
};

}  // namespace
}  // namespace spark::cluster

std::unique_ptr<spark::Command> spark::makeAgentCommand() { return std::make_unique<cluster::AgentCommand>(); }
