// What peers say to each other on the control link. docs/dev/architecture.md gives the order.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "topology/findings.h"
#include "transport/context/context.h"
#include "transport/control/serialization.h"
#include "transport/data/delivered.h"
#include "transport/data/rail_fault.h"
#include "transport/data/relay_buffer.h"
#include "transport/verbs/queues.h"

namespace spark::inline control {

using PathId = uint32_t;        // chosen by the leader
using ConnectionId = uint32_t;  // chosen by the sender
using Epoch = uint32_t;         // counts a connection's sets of rails
using TrafficClass = uint8_t;   // a communicator's; 0 if it has none

// A process that connects to itself is two peers, whose ids differ in this bit alone.
inline constexpr ProcessId kSelfBit = 1;

// About the peer as a whole.

// First on the link, and again whenever the host changes.
struct Hello {
  Token token{};
  uint16_t port = 0;
  HostSummary host;
};
struct Ping {};
struct Goodbye {
  std::optional<std::string> failure;
};
struct Notice {
  std::string line;
  bool serious = false;
};

// Repeated while the process lacks descriptors, threads or memory, so that its peers blame nothing else.
struct Shortage {
  std::string text;
};

// About the paths in one traffic class. The peer with the lower id leads the search.

struct ProbeEnd {
  QpAddress qp;
  RemoteMemory memory;
};
struct ProbeOffer {
  TrafficClass trafficClass = 0;
  PathId path = 0;
  Candidate candidate;  // as the leader sees it
  uint32_t nonce = 0;
  ProbeEnd end;
};
struct ProbeAnswer {
  TrafficClass trafficClass = 0;
  PathId path = 0;
  ProbeEnd end;
};
struct PathFault {
  FailedProbe::Cause cause = FailedProbe::Cause::kOther;
  std::string evidence;
};
// From either peer: a probe or a path is no more. With no fault, it is merely not needed.
struct PathEnded {
  TrafficClass trafficClass = 0;
  PathId path = 0;
  std::optional<PathFault> fault;
};
// From the follower: the path works, but new QPs on it do not, so another address would be better.
struct PathSuspected {
  TrafficClass trafficClass = 0;
  PathId path = 0;
};

enum class Verdict : uint8_t {
  kSearching,    // first contact is not over
  kRdma,         // the pair has a path, or has had one
  kTcp,          // it has never had one, and may use TCP
  kUnreachable,  // it has never had one, and may not
  kRelayed,      // it has never had one, but has or has had a way through other hosts
};
struct ListedPath {
  PathId path = 0;
  Duration roundTrip{};
};
// The proven paths, best first.
struct PathList {
  TrafficClass trafficClass = 0;
  std::vector<ListedPath> paths;
  Verdict verdict = Verdict::kSearching;
  std::string whyUnreachable;
};

// About relays. None of these is sent until some pair of the job has no path.

inline constexpr size_t kMaxRelayingProcesses = 32;

using Via = std::vector<ProcessId>;  // the middle hosts' processes, from the sender's side

// Each process passes it on to its peers, so it also introduces its origin to every rank of the job.
struct Advert {
  TrafficClass trafficClass = 0;
  Identity origin;
  uint32_t sequence = 0;  // a later one replaces it
  std::string name;
  std::vector<Address> addresses;
  std::vector<ProcessId> neighbours;  // to which the origin has a path
};

// One lane of one epoch of a relayed connection.
struct Pipe {
  std::vector<ProcessId> route;  // from where its messages start to where they end
  ConnectionId connection = 0;
  Epoch epoch = 0;
  Lane lane = Lane::kPayload;
};
// Like Open, for a connection that is one hop of a pipe.
struct OpenHop {
  ConnectionId connection = 0;
  TrafficClass trafficClass = 0;
  Pipe pipe;
};

// From the sender of a connection.

struct Open {
  ConnectionId connection = 0;
  ListenerId listener = 0;
  TrafficClass trafficClass = 0;
};
struct RailOffer {
  PathId path = 0;
  std::vector<QpAddress> qps;
};
enum class RailKind : uint8_t { kRdma, kTcp, kRelay };
// New rails, the home rail first. On TCP none is listed: the rail is the socket claimed for this epoch.
// Nor is one through a relay, whose pipes name this epoch.
struct Offer {
  ConnectionId connection = 0;
  Epoch epoch = 0;
  RailKind kind = RailKind::kRdma;
  std::vector<RailOffer> rails;
  RemoteMemory grants;
  Via via;
};
// The offer will not be used.
struct Cancel {
  ConnectionId connection = 0;
  Epoch epoch = 0;
};
// The new rails work and the sender's old ones are fenced.
struct Switch {
  ConnectionId connection = 0;
  Epoch epoch = 0;
};
struct SenderClosed {
  ConnectionId connection = 0;
  std::optional<std::string> failure;
};

// From the receiver of a connection.

struct Answer {
  ConnectionId connection = 0;
  Epoch epoch = 0;
  std::vector<QpAddress> qps;  // in the order of the offer
};
// The offered rails could not be built.
struct Declined {
  ConnectionId connection = 0;
  Epoch epoch = 0;
  RailFault fault;
};
// The rails in use have failed.
struct Broken {
  ConnectionId connection = 0;
  Epoch epoch = 0;
  RailFault fault;
};
// The receiver's old rails are fenced and drained, and it is granting on the new.
struct Resume {
  ConnectionId connection = 0;
  Epoch epoch = 0;
  Delivered delivered;
};
struct ReceiverClosed {
  ConnectionId connection = 0;
  std::optional<std::string> failure;
  Delivered delivered;
};

// A message's place in this list is its number on the wire.
using Message = std::variant<Hello, Ping, Goodbye, Notice, Shortage, ProbeOffer, ProbeAnswer, PathEnded, PathSuspected,
                             PathList, Open, Offer, Cancel, Switch, SenderClosed, Answer, Declined, Broken, Resume,
                             ReceiverClosed, Advert, OpenHop>;

inline constexpr size_t kMaxControlMessageBytes = 64 * 1024;

Bytes encodeMessage(const Message& message);
// Checks every field that can be checked without knowing the state of the peer. Throws Failure.
Message decodeMessage(std::span<const std::byte> bytes);

}  // namespace spark::inline control
