// What the commands say to their agents, as one line of JSON for each message. An empty line only shows that they are
// alive.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "spark/version.h"
#include "tools/cluster/rank_messages.h"
#include "tools/host/examination.h"
#include "tools/setup/setup_messages.h"
#include "tools/top/frame.h"
#include "topology/findings.h"
#include "transport/api.h"

namespace spark::cluster {

inline constexpr int kAgentProtocol = 4;
inline constexpr size_t kMaxLineBytes = size_t{4} << 20;
inline constexpr uint64_t kLargestMessage = uint64_t{256} << 20;
inline constexpr Duration kJoinTime = 12s;  // longer than the transport takes to refuse a pair
inline constexpr Duration kStallTime = 10s;
inline constexpr Duration kCallTime = 4s;  // time for a SYN to be sent three times
inline constexpr Duration kLongestRun = 60s;

// An agent's first line. Its form is the same in every release.
struct Greeting {
  int protocol = kAgentProtocol;
  std::string version = versionText();

  std::string line() const;
  static std::optional<Greeting> from(std::string_view line);
};

struct Describe {
  std::vector<std::string> variables;  // NAME=VALUE, each in force unless the host has a value of its own
  Duration silenceLimit{};
};
struct Description {
  std::string name;
  uint64_t hostId = 0;
  uint32_t cores = 0;
};

struct Examine {};
struct Examined {
  Examination examination;
};

// A session is one transport, which sees only part of its host.
struct SessionPlan {
  enum class Purpose : uint8_t {
    kProbe,      // these halves
    kProbeIpv4,  // the same, by their IPv4 addresses alone
    kMeasure,    // these halves, by the addresses and MTU of these paths
    kJob,        // everything, with every setting in force
  };

  Purpose purpose = Purpose::kJob;
  std::vector<HalfKey> halves;
  std::vector<Candidate> paths;
};

// Closes the sessions that were open. The lists in later messages have an entry for each session.
struct OpenSessions {
  std::vector<SessionPlan> sessions;
};
struct SessionHandle {
  std::array<uint8_t, kHandleBytes> bytes{};
};
struct Handles {
  std::vector<SessionHandle> sessions;
};

// Starts to probe the sessions with these handles, and is answered at once. With no handles it only asks for news.
struct PollProbes {
  std::vector<std::vector<SessionHandle>> sessions;
};
struct ProbeResult {
  uint64_t hostId = 0;
  bool settled = false;
  std::vector<Candidate> paths;
  std::vector<FailedProbe> failed;
};
struct SessionResults {
  std::vector<ProbeResult> peers;
  std::vector<std::string> refusals;  // for each handle, why it could not be dialled; or empty
};
struct ProbeResults {
  std::vector<SessionResults> sessions;
};

// Connects each session both ways to the one with that handle.
struct Join {
  std::vector<SessionHandle> sessions;
};
struct JoinedSession {
  std::vector<Candidate> paths;  // in use; none on TCP
  std::string failure;
};
struct Joined {
  std::vector<JoinedSession> sessions;
};

struct Run {
  enum class Kind : uint8_t { kStream, kPingPong };
  enum class Check : uint8_t { kNothing, kEnds, kEveryByte };

  uint8_t session = 0;
  Kind kind = Kind::kStream;
  bool sends = false;  // in a ping-pong, first
  bool receives = false;
  uint64_t bytes = 0;  // a multiple of 8; 0 for a stream that finds its own size and is not checked
  Check check = Check::kNothing;
  uint64_t seed = 0;
  Duration duration{};
};
struct HalfBytes {
  HalfKey half = 0;  // 0 for TCP
  uint64_t bytes = 0;
};
struct Outcome {
  double mbps = 0;  // received
  uint64_t roundTrips = 0;
  Duration median{};  // half of a round trip, as is the next
  Duration percentile99{};
  uint64_t checked = 0;  // messages
  uint64_t wrong = 0;
  std::vector<HalfBytes> sent;
  HalfCounters counted;             // by the session's halves during the run
  std::vector<std::string> alerts;  // what a job would have printed since the last run
  std::string failure;              // after which the session is of no use
};

// Opens a TCP port on each of the host's own addresses, in place of any earlier ones. Nothing is read there.
struct OpenPorts {
  std::vector<Address> addresses;
};
struct TcpPort {
  Address address;
  uint16_t number = 0;  // 0 if it could not be opened
};
struct OpenedPorts {
  std::vector<TcpPort> ports;
};
struct CallPorts {
  std::vector<TcpPort> ports;
};
struct CalledPorts {
  std::vector<std::string> failures;  // for each port; empty if it answered
};

struct ReadJobs {};

// In place of any answer.
struct Refusal {
  std::string why;
};

using Message = std::variant<Describe, Description, Examine, Examined, OpenSessions, Handles, PollProbes, ProbeResults,
                             Join, Joined, Run, Outcome, Refusal, ListGpuUsers, GpuUsers, StartRank, JoinRanks,
                             TimeCollective, AwaitRank, StopRank, RankReport, StoreProfile, ProfileStored, OpenPorts,
                             OpenedPorts, CallPorts, CalledPorts, ReadJobs, TopReading, SetupOrder, SetupReport>;

// Without the newline.
std::string encodeLine(const Message& message);
// Throws Failure. All text in the result is printable, except in an examination.
Message decodeLine(const std::string& line);

// Removes and returns the first whole line of `buffer`. Throws Failure if it is longer than kMaxLineBytes.
std::optional<std::string> takeLine(std::string& buffer);

// As the other end sees it.
Candidate reversed(Candidate candidate);

}  // namespace spark::cluster
