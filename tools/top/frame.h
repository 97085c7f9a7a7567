// What `top` shows at one moment, worked out from two readings of the host.
#pragma once

#include <string>
#include <vector>

#include "tools/command.h"
#include "tools/top/processes.h"

namespace spark::inline tools {

struct HalfReading {
  std::string name;
  HalfKey key = 0;
  std::optional<HalfCounters> counters;  // empty where they are hidden
};

struct TopReading {
  std::string host;
  std::vector<ProcessStatus> processes;
  std::vector<HalfReading> halves;  // those that are up, where this process can open them
};

struct Throughput {
  double sent = 0;  // bytes a second
  double received = 0;
};

// What one local half, or TCP, does for one peer.
struct RailRow {
  std::string half;        // "tcp" for TCP, and "relay" for relays
  std::string remoteHalf;  // empty if no path joins it to one
  PathStatus::State state = PathStatus::State::kSpare;
  std::string evidence;
  Carried total;
  Throughput rate;
};

struct PeerFrame {
  PeerStatus status;
  std::vector<RailRow> rails;
  bool moving = false;        // payload has passed since the earlier reading
  bool payloadOnTcp = false;  // to another host

  // It has a failed connection, a lost path or control link, or payload on TCP.
  bool troubled() const;
};

struct ForwardedRow {
  Forwarded total;
  double rate = 0;  // bytes a second
};

struct ProcessFrame {
  ProcessStatus process;
  std::vector<PeerFrame> peers;
  std::vector<ForwardedRow> forwarded;
};

struct HalfFrame {
  HalfReading now;
  HalfCounters gain;  // since the earlier reading
  Throughput rate;    // of all processes
};

struct Frame {
  std::string host;
  std::vector<ProcessFrame> processes;
  std::vector<HalfFrame> halves;

  // Every process answers, and has no troubled peer.
  bool healthy() const;
};

// Calls pile up at a stopped process, and one that finds no room cannot learn its pid.
void keepNames(const TopReading& before, TopReading& now);
Frame makeFrame(const TopReading& before, const TopReading& now);

// The names of the halves whose counters the process cannot read.
std::vector<std::string> halvesNotWatched(const ProcessStatus& process);

// The words that JSON and metrics use.
const char* stateName(PathStatus::State state);
const char* awaitsName(OpenRequest::Awaits awaits);

// "1.32 MB/s" and "43 s"
std::string byteRateText(double bytesPerSecond);
std::string ageText(Duration age);

// Within 80 columns.
void printFrame(const Console& console, const Frame& frame);
Json toJson(const Frame& frame);
std::string toMetrics(const Frame& frame);

}  // namespace spark::inline tools
