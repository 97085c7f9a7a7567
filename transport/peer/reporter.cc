#include "transport/peer/reporter.h"

#include <algorithm>
#include <array>
#include <utility>

#include "topology/wording.h"

namespace spark::inline peer {
namespace {

// One fault has several effects, which belong in one line.
constexpr Duration kGatherFor = 200ms;
constexpr Duration kRefillGap = 30s;
constexpr size_t kMostEvidence = 4;
// Ranks finish at different times, so a job's last messages may well find their relay gone.
constexpr Duration kTcpInPlaceOfRelayFor = 5s;
// vLLM tries each of its groups as it makes it, and the first may be across a ring.
constexpr Duration kTimeToMeetOtherRanks = 10s;

std::string inClass(TrafficClass trafficClass) {
  return trafficClass == 0 ? "" : format(" in traffic class %u", trafficClass);
}

struct EvidenceOf {
  const HostSummary& local;

  std::string operator()(const incident::PathLost& lost) const {
    const std::string text = lost.evidence + inClass(lost.trafficClass);
    return lost.heldFor == 0s ? text
                              : text + " (it keeps failing, so it is held back for " + inSeconds(lost.heldFor) + ")";
  }
  std::string operator()(const incident::NoPathAgain& /*incident*/) const {
    return "no RDMA path was found, though there was one earlier";
  }
  std::string operator()(const incident::LinkLost& /*incident*/) const {
    return "it answers on none of its addresses, so the control link is lost";
  }
  std::string operator()(const incident::RailsRebuilt& rebuilt) const {
    return rebuilt.evidence + ", so the connection was rebuilt";
  }
  std::string operator()(const incident::RelayAvoided& avoided) const {
    return format("the relay through %s keeps failing (%s), so a connection prefers other ways for %s",
                  avoided.middles.c_str(), avoided.evidence.c_str(), inSeconds(avoided.avoidedFor).c_str());
  }
  std::string operator()(const incident::PathAvoided& avoided) const {
    return format("%s: the QPs of one connection keep failing (%s), so it prefers other paths for %s",
                  halfOfHost(local, avoided.half).c_str(), avoided.evidence.c_str(),
                  inSeconds(avoided.avoidedFor).c_str());
  }
};

}  // namespace

bool Situation::has(Route::Kind kind) const { return std::ranges::count(classes, kind, &Carriage::kind) > 0; }

bool Situation::degraded() const {
  return linkLost || lag != Lag::kNone || std::ranges::any_of(classes, &Carriage::fewerThanBefore);
}

void Reporter::note(const Incident& incident) {
  std::string evidence = std::visit(EvidenceOf{context_.local.summary()}, incident);
  context_.loop.stayAlert();
  if (std::ranges::count(evidence_, evidence) > 0) return;
  if (evidence_.size() < kMostEvidence) {
    evidence_.push_back(std::move(evidence));
  } else {
    evidenceLeftOut_++;
  }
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
  context_.sayOnce(finding.line(), finding.serious());
}

std::optional<std::string> Reporter::shortage() const {
  const Time now = context_.loop.now();
  if (const auto text = context_.shortage.text(now)) return "on " + hostName(context_.local.summary()) + ", " + *text;
  if (const auto text = peerShortage_.text(now)) return "on " + hostName(remote_) + ", " + *text;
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
    say(describe(situation), Audience::kDebugLog);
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
  if (!situation.degraded() && !reported_->degraded() && evidence_.empty()) audience = Audience::kDebugLog;
  if (audience == Audience::kStderr && !mayPrint()) return;

  std::string line = reported_->degraded() && !situation.degraded() ? "mended" : "paths changed";
  if (!evidence_.empty()) line = standingCause_ = takeEvidence();
  if (!changed) line = "still degraded after: " + standingCause_;
  line += ". Now running on " + describe(situation);
  const auto hasNoCable = [](const Carriage& carriage) { return carriage.verdict == Verdict::kRelayed; };
  if (const std::optional<std::string> lacking = shortage(); lacking && situation.degraded()) {
    line += ". Meanwhile " + *lacking;
  } else if (situation.degraded() && (situation.linkLost || !std::ranges::all_of(situation.classes, hasNoCable))) {
    line += ". Check the cable, link and addresses on both hosts; what is mended rejoins by itself";
  }
  say(line, audience);
  reported_ = situation;
  reportedAt_ = loop.now();
  changedAt_.reset();
}

void Reporter::finish(Audience audience) {
  if (tcpWarning_ == TcpWarning::kUnlessRelayed) warnOfTcp();
  if (!evidence_.empty()) say(takeEvidence(), audience);
}

std::string Reporter::describe(const Situation& situation) const {
  std::vector<std::string> parts;
  for (const Carriage& carriage : situation.classes) parts.push_back(describe(carriage, situation));
  constexpr std::array kLags{"", ", but some connections run on one half", ", but some connections are relayed",
                             ", but some connections run on TCP"};
  return join(parts, "; and on ") + kLags.at(static_cast<size_t>(situation.lag));
}

std::string Reporter::describe(const Carriage& carriage, const Situation& situation) const {
  const std::string suffix = inClass(carriage.trafficClass);
  if (carriage.kind == Route::Kind::kRdma) {
    std::vector<std::string> paths;
    for (const Candidate& path : carriage.paths)
      paths.push_back(topology::describe(context_.local.summary(), remote_, path));
    return join(paths, " and ") + suffix;
  }
  if (carriage.kind == Route::Kind::kRelay)
    return "RDMA relayed through " + join(carriage.relays, ", and through ") + suffix;
  if (carriage.kind == Route::Kind::kTcp && !situation.linkLost) {
    if (!situation.workingTcp) return "nothing yet" + suffix + "; trying TCP";
    return "TCP to " + situation.workingTcp->address.text() + " (" + situation.workingTcp->interface + ")" + suffix;
  }
  const bool mayHaveFrozen = situation.linkLost && !shortage();
  return format("nothing%s%s; waiting up to %s for a path", suffix.c_str(),
                mayHaveFrozen ? ", so the host may have frozen or lost power" : "",
                inSeconds(context_.settings.recoveryTimeout).c_str());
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

std::string Reporter::takeEvidence() {
  if (evidenceLeftOut_ > 0) evidence_.push_back(format("and %zu more", std::exchange(evidenceLeftOut_, 0)));
  return join(std::exchange(evidence_, {}), "; ");
}

void Reporter::say(const std::string& text, Audience audience) {
  context_.say("peer " + remote_.name + ": " + text, audience == Audience::kStderr);
}

}  // namespace spark::inline peer
