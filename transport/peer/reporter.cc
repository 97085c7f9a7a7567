#include "transport/peer/reporter.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "topology/wording.h"

namespace spark::inline peer {
namespace {

// One fault has several effects, which belong in one line.
constexpr Duration kGatherFor = 200ms;
constexpr Duration kRefillGap = 30s;
// Ranks finish at different times, so a job's last messages may well find their relay gone.
constexpr Duration kTcpInPlaceOfRelayFor = 5s;
// vLLM tries each of its groups as it makes it, and the first may be across a ring.
constexpr Duration kTimeToMeetOtherRanks = 10s;

std::string capitalised(std::string clause) {
  if (!clause.empty()) clause[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(clause[0])));
  return clause;
}

// For a fault that the job has already got round.
std::string ifItHappensAgain(const std::string& peer) { return "if this happens again, run spark-net doctor " + peer; }

std::string usualFix(const Situation& situation, const std::string& peer) {
  if (!situation.degraded()) return ifItHappensAgain(peer);
  const auto hasNoCable = [](const Carriage& carriage) { return carriage.verdict == Verdict::kRelayed; };
  if (!situation.linkLost && std::ranges::all_of(situation.classes, hasNoCable))
    return "check that the ranks on the hosts between them still run, and see their logs";
  return std::string(kCheckTheCable) + ". The link is used again automatically once it works";
}

// The worst that holds of a degraded situation, if that is more than a lost path.
std::optional<Warning> worstOf(const Situation& situation, const std::string& peer) {
  if (situation.linkLost) return Warning(Cause::kControlLinkLost, "the control link to " + peer + " is lost", kNoFix);
  if (situation.has(Route::Kind::kNone))
    return Warning(Cause::kAllPathsLost, "every path to " + peer + " is lost", kNoFix);
  if (situation.has(Route::Kind::kTcp) || situation.lag == Lag::kOnTcp)
    return Warning(Cause::kTcpFallback, "traffic to " + peer + " has fallen back to TCP, which is far slower than RDMA",
                   kNoFix);
  return std::nullopt;
}

}  // namespace

void Reporter::note(const Incident& incident) {
  evidence_.add(incident, context_.local.summary(), remote_.name);
  context_.loop.stayAlert();
}

void Reporter::noteTcpPayload(const Contact& used, Verdict verdict) {
  const Time now = context_.loop.now();
  tcpPayload_ = {tcpPayload_ ? tcpPayload_->first : now, now};
  if (tcpWarning_ == TcpWarning::kIfItGoesOn && tcpGoesOn()) warnOfTcp();
  // A pair that has lost its paths has a line of its own.
  if (tcpWarning_ != TcpWarning::kNotDue || verdict == Verdict::kRdma) return;
  tcpContact_ = used;
  if (verdict == Verdict::kRelayed) {
    tcpWarning_ = TcpWarning::kIfItGoesOn;
  } else if (context_.settings.relay && mayBeRing(context_.local.summary(), remote_) && !shortage()) {
    tcpWarning_ = TcpWarning::kUnlessRelayed;
  } else {
    warnOfTcp();
  }
}

bool Reporter::tcpGoesOn() const {
  return tcpPayload_ && tcpPayload_->last - tcpPayload_->first >= kTcpInPlaceOfRelayFor;
}

void Reporter::warnOfTcp() {
  tcpWarning_ = TcpWarning::kSaid;
  const bool mayUseTreeOrPat = context_.history.algorithms != AlgorithmsUsed::kOnlyRing;
  const Finding finding = explainTcp(context_.local.summary(), remote_, tcpContact_,
                                     {mayUseTreeOrPat, context_.settings.relay, shortage()});
  context_.sayOnce(finding.warning(), finding.serious());
}

void Reporter::notePeerShortage(const Warning& warning) {
  peerShortage_.note(warning, context_.loop.now());
  context_.shortageInJob.note(warning.onHost(hostName(remote_)), context_.loop.now());
}

std::optional<Warning> Reporter::shortage() const {
  const Time now = context_.loop.now();
  if (const auto ours = context_.shortage.warning(now)) return ours->onHost(hostName(context_.local.summary()));
  if (const auto theirs = peerShortage_.warning(now)) return theirs->onHost(hostName(remote_));
  return std::nullopt;
}

void Reporter::serve(const Situation& situation, Audience audience) {
  EventLoop& loop = context_.loop;
  if (!situation.has(Route::Kind::kTcp)) {
    tcpPayload_.reset();
    if (tcpWarning_ != TcpWarning::kSaid) tcpWarning_ = TcpWarning::kNotDue;
  }
  if (tcpWarning_ == TcpWarning::kUnlessRelayed && loop.now() - tcpPayload_->first >= kTimeToMeetOtherRanks)
    warnOfTcp();
  if (!reported_) {
    context_.inform("peer " + remote_.name + ": " + describe(situation));
    reported_ = situation;
  }

  // A pair that has lost a cable has said so. That its relay has gone too is no news if the job is just ending.
  const bool relayLeft =
      reported_->has(Route::Kind::kRelay) && !situation.has(Route::Kind::kRelay) && !situation.has(Route::Kind::kRdma);
  if (relayLeft && situation.degraded() && evidence_.empty() && !tcpGoesOn()) return changedAt_.reset();

  const bool changed = situation != *reported_ || !evidence_.empty();
  if (!changed) {
    changedAt_.reset();
    if (!situation.degraded() || loop.now() - reportedAt_ < kReminderGap) return;
  } else {
    if (!changedAt_) changedAt_ = loop.now();
    loop.stayAlert();
    if (!loop.reachedOrWakeAt(*changedAt_ + kGatherFor)) return;
  }
  if (!situation.degraded() && !reported_->degraded() && evidence_.empty()) {
    context_.inform("peer " + remote_.name + ": the paths have changed, and " + describe(situation));
  } else {
    if (audience == Audience::kStderr && !mayPrint()) return;
    context_.say(explainChange(*reported_, situation), audience == Audience::kStderr);
  }
  reported_ = situation;
  reportedAt_ = loop.now();
  changedAt_.reset();
}

void Reporter::finish(Audience audience) {
  if (tcpWarning_ == TcpWarning::kUnlessRelayed) warnOfTcp();
  if (evidence_.empty()) return;
  Warning warning = evidence_.take(reported_.value_or(Situation{}));
  if (warning.fix.empty()) warning.fix = ifItHappensAgain(remote_.name);
  context_.say(warning, audience == Audience::kStderr);
}

Warning Reporter::explainChange(const Situation& before, const Situation& situation) {
  const std::string connection = "the connection to " + remote_.name;
  if (!evidence_.empty()) {
    const Warning lost = evidence_.take(situation);
    standingCause_ = lost.problem;
    return withStateAndFix(lost, situation);
  }
  const std::optional<Warning> worst = worstOf(situation, remote_.name);
  if (!situation.degraded() || (situation.betterThan(before) && !worst)) {
    const char* extent = situation.degraded() ? " has partly recovered. " : " has recovered. ";
    return {Cause::kPathRestored, connection + extent + capitalised(describe(situation)), kNoFix};
  }
  Warning warning = worst.value_or(Warning(Cause::kPathLost, connection + " is degraded", kNoFix));
  if (situation == before)
    warning.problem = connection + " is still degraded" + (standingCause_.empty() ? "" : ", because " + standingCause_);
  return withStateAndFix(warning, situation);
}

Warning Reporter::withStateAndFix(Warning warning, const Situation& situation) const {
  warning.problem += ". " + capitalised(describe(situation));
  if (situation.degraded()) {
    if (const std::optional<Warning> lacking = shortage()) return lacking->after(warning.problem + ". Meanwhile ");
    if (const std::optional<Warning> worst = worstOf(situation, remote_.name)) warning.cause = worst->cause;
  }
  if (warning.fix.empty()) warning.fix = usualFix(situation, remote_.name);
  return warning;
}

// Classes that run on the same thing share a clause.
std::string Reporter::describe(const Situation& situation) const {
  std::vector<std::pair<std::string, std::set<TrafficClass>>> groups;
  for (const Carriage& carriage : situation.classes) {
    const std::string predicate = describe(carriage, situation);
    auto group = std::ranges::find_if(groups, [&](const auto& seen) { return seen.first == predicate; });
    if (group == groups.end()) group = groups.insert(group, {predicate, {}});
    group->second.insert(carriage.trafficClass);
  }
  std::vector<std::string> clauses;
  clauses.reserve(groups.size());
  for (const auto& [predicate, classes] : groups) {
    const std::string named = situation.nameClasses(classes);
    clauses.push_back(format("%s%s %s", named.empty() ? "traffic" : "data", named.c_str(), predicate.c_str()));
  }
  constexpr std::array kLags{"", ", but some connections run on one half", ", but some connections are relayed",
                             ", but some connections run on TCP"};
  return join(clauses, "; ") + kLags.at(static_cast<size_t>(situation.lag));
}

// It completes "traffic ...".
std::string Reporter::describe(const Carriage& carriage, const Situation& situation) const {
  if (carriage.kind == Route::Kind::kRdma) {
    std::vector<std::string> paths;
    for (const Candidate& path : carriage.paths)
      paths.push_back(topology::describe(context_.local.summary(), remote_, path));
    return "now uses " + join(paths, " and ");
  }
  if (carriage.kind == Route::Kind::kRelay)
    return "now uses RDMA relayed through " + join(carriage.relays, ", and through ");
  if (carriage.kind == Route::Kind::kTcp && !situation.linkLost) {
    if (!situation.workingTcp) return "is paused while the plugin tries TCP";
    return "now uses TCP to " + situation.workingTcp->address.text() + " (" + situation.workingTcp->interface + ")";
  }
  const bool mayHaveFrozen = situation.linkLost && !shortage();
  return "has stopped, and waits up to " + inSeconds(context_.settings.recoveryTimeout) + " for a path" +
         (mayHaveFrozen ? ". That host may have frozen or lost power" : "");
}

// Changes that find no line left are gathered into the next, so the log always ends with the true state.
bool Reporter::mayPrint() {
  const auto refills = (context_.loop.now() - refilledAt_) / kRefillGap;
  refilledAt_ += refills * kRefillGap;
  linesLeft_ = static_cast<int>(std::min<int64_t>(linesLeft_ + refills, kBurst));
  if (linesLeft_ == 0) return false;
  linesLeft_--;
  return true;
}

}  // namespace spark::inline peer
