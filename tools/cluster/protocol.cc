#include "tools/cluster/protocol.h"

#include <charconv>
#include <cmath>

#include "tools/cluster/access.h"
#include "tools/cluster/json_fields.h"
#include "tools/host/snapshot_file.h"
#include "topology/wording.h"
#include "transport/status/status_fields.h"

namespace spark::inline tools {

static auto fields(FailedProbe& m) { return std::tie(m.candidate, m.cause, m.atRemote, m.detail); }
static auto fields(HalfCounters& m) { return std::tie(m.packets, m.lossEvents, m.congestionEvents); }
static auto fields(TunerChoice& m) { return std::tie(m.algorithm, m.protocol, m.channels); }
static auto fields(Status& m) { return std::tie(m.host, m.lossNotWatched, m.peers, m.changes, m.forwarded); }
static auto fields(ProcessStatus& m) { return std::tie(m.id, m.pid, m.name, m.readAt, m.status, m.problem); }
static auto fields(HalfReading& m) { return std::tie(m.name, m.key, m.counters); }
static auto fields(TopReading& m) { return std::tie(m.host, m.processes, m.halves); }

}  // namespace spark::inline tools

namespace spark::nccl {

static constexpr Collective lastValue(Collective) { return Collective::kAllReduce; }

}  // namespace spark::nccl

namespace spark::cluster {

static constexpr SessionPlan::Purpose lastValue(SessionPlan::Purpose) { return SessionPlan::Purpose::kJob; }
static constexpr Run::Kind lastValue(Run::Kind) { return Run::Kind::kPingPong; }
static constexpr Run::Check lastValue(Run::Check) { return Run::Check::kEveryByte; }

static auto fields(Describe& m) { return std::tie(m.variables, m.silenceLimit); }
static auto fields(Description& m) { return std::tie(m.name, m.hostId, m.cores); }
static auto fields(Examine&) { return std::tie(); }
static auto fields(Examined& m) { return std::tie(m.examination); }
static auto fields(SessionPlan& m) { return std::tie(m.purpose, m.halves, m.paths); }
static auto fields(OpenSessions& m) { return std::tie(m.sessions); }
static auto fields(SessionHandle& m) { return std::tie(m.bytes); }
static auto fields(Handles& m) { return std::tie(m.sessions); }
static auto fields(PollProbes& m) { return std::tie(m.sessions); }
static auto fields(ProbeResult& m) { return std::tie(m.hostId, m.settled, m.paths, m.failed); }
static auto fields(SessionResults& m) { return std::tie(m.peers, m.refusals); }
static auto fields(ProbeResults& m) { return std::tie(m.sessions); }
static auto fields(Join& m) { return std::tie(m.sessions); }
static auto fields(JoinedSession& m) { return std::tie(m.paths, m.failure); }
static auto fields(Joined& m) { return std::tie(m.sessions); }
static auto fields(Run& m) {
  return std::tie(m.session, m.kind, m.sends, m.receives, m.bytes, m.check, m.seed, m.duration);
}
static auto fields(HalfBytes& m) { return std::tie(m.half, m.bytes); }
static auto fields(Outcome& m) {
  return std::tie(m.mbps, m.roundTrips, m.median, m.percentile99, m.checked, m.wrong, m.sent, m.counted, m.alerts,
                  m.failure);
}
static auto fields(Refusal& m) { return std::tie(m.why); }

static constexpr StartRank::Network lastValue(StartRank::Network) { return StartRank::Network::kPlugin; }
static constexpr Launch lastValue(Launch) { return Launch::kGraph; }
static constexpr RankReport::State lastValue(RankReport::State) { return RankReport::State::kUnable; }

static auto fields(ListGpuUsers&) { return std::tie(); }
static auto fields(GpuUsers& m) { return std::tie(m.processes); }
static auto fields(StartRank& m) {
  return std::tie(m.network, m.variables, m.image, m.nccl, m.callersNccl, m.rank, m.ranks, m.memoryLimit, m.timeout);
}
static auto fields(JoinRanks& m) { return std::tie(m.id); }
static auto fields(Cell& m) { return std::tie(m.collective, m.bytes, m.launch); }
static auto fields(TimeCollective& m) { return std::tie(m.cell, m.operations, m.choice, m.salt); }
static auto fields(AwaitRank&) { return std::tie(); }
static auto fields(StopRank&) { return std::tie(); }
static auto fields(RankFacts& m) { return std::tie(m.gpu, m.cuda, m.nccl, m.ncclPath, m.id); }
static auto fields(RankReport& m) { return std::tie(m.state, m.detail, m.facts, m.each, m.chosen); }
static auto fields(StoreProfile& m) { return std::tie(m.text); }
static auto fields(ProfileStored& m) { return std::tie(m.path, m.replaced); }

static auto fields(OpenPorts& m) { return std::tie(m.addresses); }
static auto fields(TcpPort& m) { return std::tie(m.address, m.number); }
static auto fields(OpenedPorts& m) { return std::tie(m.ports); }
static auto fields(CallPorts& m) { return std::tie(m.ports); }
static auto fields(CalledPorts& m) { return std::tie(m.failures); }
static auto fields(ReadJobs&) { return std::tie(); }

static constexpr SetupOrder::Step lastValue(SetupOrder::Step) { return SetupOrder::Step::kUndoFiles; }

static auto fields(InterfaceChange& m) { return std::tie(m.name, m.address, m.mtu); }
static auto fields(HostPlan& m) { return std::tie(m.command, m.library, m.interfaces, m.liftMemlock, m.cpuLatency); }
static auto fields(SetupOrder& m) {
  return std::tie(m.step, m.plan, m.confirmWithin, m.group, m.processes, m.password);
}
static auto fields(SetupReport& m) {
  return std::tie(m.refusalOfSudo, m.filesToWrite, m.filesWritten, m.filesLeft, m.interfaces, m.trialOpen,
                  m.loginAddresses);
}

namespace {

constexpr std::string_view kGreetingStart = "spark-net agent, protocol ";
constexpr std::string_view kGreetingMiddle = ", release ";
constexpr std::array kKinds{"describe",    "description",   "examine",         "examined",       "open-sessions",
                            "handles",     "poll-probes",   "probe-results",   "join",           "joined",
                            "run",         "outcome",       "refusal",         "list-gpu-users", "gpu-users",
                            "start-rank",  "join-ranks",    "time-collective", "await-rank",     "stop-rank",
                            "rank-report", "store-profile", "profile-stored",  "open-ports",     "opened-ports",
                            "call-ports",  "called-ports",  "read-jobs",       "jobs",           "setup-order",
                            "setup-report"};
static_assert(kKinds.size() == std::variant_size_v<Message>);

void checkLimits(const auto& /*message with no limits but those of its types*/) {}

void checkLimits(const Run& run) {
  const bool sized = run.bytes != 0 || run.kind == Run::Kind::kStream;
  requireWellFormed(sized && run.bytes % sizeof(uint64_t) == 0 && run.bytes <= kLargestMessage, "size of a message");
  requireWellFormed(run.duration >= 0s && run.duration <= kLongestRun, "length of a run");
}

void checkLimits(const Outcome& outcome) {
  requireWellFormed(std::isfinite(outcome.mbps) && outcome.mbps >= 0, "speed");
}

void checkLimits(const StartRank& start) {
  requireWellFormed(start.rank < start.ranks && start.ranks <= kMaxHosts, "rank");
  requireWellFormed(start.timeout > 0s && start.timeout <= 1h, "timeout");
}

void checkLimits(const TimeCollective& request) {
  requireWellFormed(request.operations >= 1 && request.operations <= kMostOperations, "number of operations");
  requireWellFormed(request.cell.bytes <= kLargestCollective, "size of a collective");
}

void checkLimits(const RankReport& news) {
  const TunerChoice choice = news.chosen.value_or(TunerChoice{});
  requireWellFormed(news.each >= 0s, "time");
  requireWellFormed(choice.protocol >= 0 && choice.protocol < nccl::kProtocols && choice.algorithm >= 0, "choice");
}

template <size_t kind = 0>
Message readKind(const std::string& wanted, const Json& json) {
  if constexpr (kind + 1 < kKinds.size()) {
    if (wanted != kKinds[kind]) return readKind<kind + 1>(wanted, json);
  }
  requireWellFormed(wanted == kKinds[kind], "unknown kind");
  std::variant_alternative_t<kind, Message> body;
  JsonForm<decltype(body)>::read(json, body);
  checkLimits(body);
  return body;
}

}  // namespace

std::string Greeting::line() const {
  return std::string(kGreetingStart) + std::to_string(protocol) + std::string(kGreetingMiddle) + version;
}

std::optional<Greeting> Greeting::from(std::string_view line) {
  const size_t middle = line.find(kGreetingMiddle);
  if (!line.starts_with(kGreetingStart) || middle == std::string_view::npos) return std::nullopt;
  Greeting greeting{0, bounded(std::string(line.substr(middle + kGreetingMiddle.size())), 40)};
  std::from_chars(line.data() + kGreetingStart.size(), line.data() + line.size(), greeting.protocol);
  return greeting.version.empty() ? std::nullopt : std::optional(greeting);
}

std::string encodeLine(const Message& message) {
  Json json;
  json[kKinds.at(message.index())] =
      std::visit([]<class Body>(const Body& body) { return JsonForm<Body>::write(body); }, message);
  return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

Message decodeLine(const std::string& line) {
  requireModestShape(line, "a line");
  const Json json = Json::parse(line, nullptr, false);
  if (!json.is_object() || json.size() != 1) throw Failure(Failure::Kind::kRemote, "\"" + bounded(line, 60) + "\"");
  return readKind(json.begin().key(), json.front());
}

std::optional<std::string> takeLine(std::string& buffer) {
  const size_t end = buffer.find('\n');
  if (std::min(end, buffer.size()) > kMaxLineBytes)
    throw Failure(Failure::Kind::kRemote, format("a line of more than %zu MiB", kMaxLineBytes >> 20));
  if (end == std::string::npos) return std::nullopt;
  std::string line = buffer.substr(0, end);
  buffer.erase(0, end + 1);
  return line;
}

Candidate reversed(Candidate candidate) {
  std::swap(candidate.local, candidate.remote);
  return candidate;
}

}  // namespace spark::cluster
