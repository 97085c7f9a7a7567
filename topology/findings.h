// Finds what is wrong with a host or with the paths to a peer, for the plugin and the command alike.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "topology/candidates.h"
#include "topology/finding.h"

namespace spark::inline topology {

// What this host's own snapshot and settings show, where it can use RDMA at all.
std::vector<Finding> hostFindings(const HostSnapshot& host, const Settings& settings);

// Why the entry at NCCL_IB_GID_INDEX will be overruled whatever the peer, such as "is empty"; or nothing.
std::string faultOfPin(const HostSummary& host, const HalfSummary& half);

struct FailedProbe {
  enum class Cause : uint8_t {
    kNoNeighbour,  // moving to RTR timed out
    kNoRoute,
    kNoAnswer,  // the nonce did not come back
    kNoMemory,  // a verbs call gave ENOMEM
    kOther,
    kShortage,  // of descriptors or threads; `detail` names the limit
    kQpError,   // a packet put the QP in error
  };

  Candidate candidate;
  Cause cause = Cause::kOther;
  bool atRemote = false;
  std::string detail;  // the call and its error, if any

  // It says nothing about the path.
  bool isShortage() const { return cause == Cause::kNoMemory || cause == Cause::kShortage; }
};

// What is wrong with the paths kept for a peer once the search has ended: fewer rails than the ports have halves, an
// MTU stepped down or unequal, NCCL_IB_HCA or NCCL_IB_GID_INDEX overruled.
std::vector<Finding> pathFindings(const HostSummary& local, const HostSummary& remote,
                                  const std::vector<Candidate>& kept, const std::vector<FailedProbe>& failed);

// One host has two ports up, so the two may be hosts of a ring, or of a line, that are not neighbours.
bool mayBeRing(const HostSummary& local, const HostSummary& remote);

// Whether a pair with no RDMA path may use TCP. Both hosts reach the same answer.
bool tcpAllowed(const HostSummary& local, const HostSummary& remote, bool recovering);

// What was tried between two hosts with no RDMA path, and the likeliest cause.
Finding noPathFinding(const HostSummary& local, const HostSummary& remote, const std::vector<FailedProbe>& failed);
// The same as an error, for a pair that may not use TCP, with how to allow that.
Warning explainNoPath(const HostSummary& local, const HostSummary& remote, const std::vector<FailedProbe>& failed);

// What the probe's host lacked, with the limit to raise. Only for a probe that `isShortage`.
Warning explainShortage(const HostSummary& host, const FailedProbe& probe);

// For a pair that is relayed from the start: nothing, unless it looks meant to have a path.
std::optional<Finding> explainRelay(const HostSummary& local, const HostSummary& remote,
                                    const std::vector<FailedProbe>& failed);

struct TcpCircumstances {
  bool mayUseTreeOrPat = true;      // NCCL_ALGO=Ring can help only then
  bool relayIsOn = true;            // in the local process
  std::optional<Warning> shortage;  // with its host and its limit
};

// For a pair that does from the start: which pair, over which interface, why, and what would avoid it.
Finding explainTcp(const HostSummary& local, const HostSummary& remote, const Contact& used,
                   const TcpCircumstances& circumstances);

}  // namespace spark::inline topology
