// Decides when to report on one peer: a warning for each change in what the job runs on, with its evidence.
#pragma once

#include <optional>
#include <string>

#include "transport/peer/evidence.h"
#include "transport/peer/situation.h"

namespace spark::inline peer {

class Reporter {
 public:
  enum class Audience { kDebugLog, kStderr };

  Reporter(Context& context, const HostSummary& remote)
      : context_(context), remote_(remote), refilledAt_(context.loop.now()) {}

  bool begun() const { return reported_.has_value(); }
  // All is well, and there is nothing left to say.
  bool settled() const { return reported_ && !reported_->degraded() && !changedAt_ && evidence_.empty(); }

  void note(const Incident& incident);
  // Unless a relay was to be had.
  void noteTcpPayload(const Contact& used, Verdict verdict);
  void notePeerShortage(const Warning& warning);
  void serve(const Situation& situation, Audience audience);
  // Says what was still being gathered, as there will be no later line.
  void finish(Audience audience);

  // "on spark-a, cannot start a thread: ...", if either process has lately run out of something.
  std::optional<Warning> shortage() const;

 private:
  static constexpr int kBurst = 16;

  enum class TcpWarning {
    kNotDue,
    kUnlessRelayed,  // the ranks in between may not have been met yet
    kIfItGoesOn,     // they have gone, perhaps because the job is ending
    kSaid,
  };

  struct Span {
    Time first;
    Time last;
  };

  bool tcpGoesOn() const;
  void warnOfTcp();
  std::string describe(const Situation& situation) const;
  std::string describe(const Carriage& carriage, const Situation& situation) const;
  Warning explainChange(const Situation& before, const Situation& situation);
  Warning withStateAndFix(Warning warning, const Situation& situation) const;
  bool mayPrint();

  Context& context_;
  const HostSummary& remote_;
  RecentShortage peerShortage_;
  std::optional<Situation> reported_;
  Time reportedAt_{};
  std::optional<Time> changedAt_;
  Evidence evidence_;
  std::string standingCause_;
  TcpWarning tcpWarning_ = TcpWarning::kNotDue;
  Contact tcpContact_;
  std::optional<Span> tcpPayload_;  // since the pair came to TCP
  int linesLeft_ = kBurst;
  Time refilledAt_;
};

}  // namespace spark::inline peer
