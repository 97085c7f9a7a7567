// A proven path, and the watch kept on it.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "transport/data/rdma_rails.h"
#include "transport/paths/probe.h"

namespace spark::inline paths {

class Path {
 public:
  // Takes the probe's QP. Throws Failure if that is not connected.
  Path(Context& context, const ListedPath& listed, Probe& probe);

  PathId id() const { return id_; }
  const Candidate& candidate() const { return candidate_; }
  Duration roundTrip() const { return roundTrip_; }
  bool alive() const { return static_cast<bool>(queue_); }
  void end() { queue_.reset(); }

  // Throws Failure if its half has vanished.
  RailPlan planRail(size_t qps) const;

  void noteDemand() { noted_ = std::max(noted_, Noted::kDemand); }
  void noteHeard() { noted_ = Noted::kHeard; }
  // Has it send a packet of its own, however much the connections hear. That tells a connection's trouble from its own.
  void askForProof();
  // When the last such packet that was acknowledged had been sent.
  Time provenAt() const { return provenAt_; }
  bool overdue() const;

  // Each returns the evidence if the path has failed.

  // It is judged by the NIC's acknowledgements, never by how long a receive waits: even a stopped process gives them.
  std::optional<std::string> checkAnswers(bool isLastPath);
  std::optional<std::string> checkLocalHalf() const;

 private:
  // What the connections have reported since the last check.
  enum class Noted { kNothing, kDemand, kHeard };
  struct Proof {
    uint64_t write = 0;  // its number on the queue; 0 until it has been posted
    Time sentAt{};
  };

  Duration patience() const;
  void serveProof();
  void writeFullPacket();

  Context& context_;
  PathId id_;
  Candidate candidate_;
  QpAttributes attributes_;
  uint64_t scansBeforeConnecting_;
  OffLock<ProbeQueue> queue_;
  Duration roundTrip_;  // the shortest seen

  Noted noted_ = Noted::kNothing;
  Time quietSince_;
  Time pendingSince_;  // of its own packets, while any is unacknowledged
  std::optional<Time> askedAt_;
  Time lastWritten_{};
  std::optional<Proof> proof_;
  Time provenAt_{};
};

}  // namespace spark::inline paths
