// What was read and measured on a cluster. Every conclusion is a pure function of it.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "tools/diagnosis.h"
#include "tools/host/bootstrap.h"
#include "topology/findings.h"

namespace spark::cluster {

struct SurveyedHost {
  std::string name;
  Examination examination;  // under that name
  HostSummary summary;      // with every half, whatever NCCL_IB_HCA says
};

SurveyedHost makeSurveyedHost(const std::string& name, Examination examination);

// What the probes between two hosts showed. The local end of each path is on `first`, which is the lower index.
struct Reach {
  size_t first = 0;
  size_t second = 0;
  std::vector<Candidate> paths;
  std::vector<FailedProbe> failed;
  std::optional<std::vector<Candidate>> ipv4Paths;  // found with no other address; tried only where ARP flux can be
  bool finished = true;
  std::optional<std::string> noControlLink;  // why
};

struct PortId {
  size_t host = 0;
  uint8_t port = 0;

  auto operator<=>(const PortId&) const = default;
};

// Two ports that reach each other, by a cable or through a switch.
struct Link {
  PortId first;
  PortId second;
  std::vector<Candidate> paths;  // those that a job would use
};

enum Flow : uint8_t { kForward, kBackward, kBothWays };  // forward is from the first host
inline constexpr std::array kFlows{kForward, kBackward, kBothWays};

struct Sample {
  double mbps = 0;       // the sum of both directions
  HalfCounters counted;  // the sum of both ends
  bool countedAtOneEnd = false;
};

// Traffic over one path of a link, or over both together.
struct Trial {
  std::vector<Candidate> paths;
  std::array<std::vector<Sample>, kFlows.size()> samples;  // more than one where the first gave cause for doubt
  std::string failure;                                     // what ended it early

  // The fastest, since whatever disturbs a measurement makes it slower.
  std::optional<double> mbps(Flow flow) const;
  HalfCounters counted() const;
  // At both ends.
  bool countersRead() const;
};

struct Measurement {
  Link link;
  std::vector<Trial> trials;  // each path alone, then both if there are two
};

// One host's call to the address that a program would pick on another.
struct BootstrapCall {
  size_t from = 0;
  size_t to = 0;
  BootstrapChoice choice;
  std::string failure;
};

struct Survey {
  std::vector<SurveyedHost> hosts;
  std::vector<Reach> reaches;  // of every pair
  std::vector<Measurement> measurements;
  std::vector<BootstrapCall> bootstrapCalls;
  std::optional<size_t> tensorGroupSize;  // of the job that the user means to run; it divides the number of hosts

  const HostSummary& summary(PortId port) const { return hosts[port.host].summary; }
  // "spark-1 port 0"
  std::string name(PortId port) const;
  // "rocep1s0f0 on spark-1 and rocep1s0f0 on spark-2"
  std::string name(const Link& link, const Candidate& path) const;
};

const HalfInfo* findHalf(const SurveyedHost& host, HalfKey half);

// The payload that these paths can carry one way, by their PCIe links, their wire and their MTU. It is known only for
// devices on a PCIe link: one made of software reports a speed that says nothing about what it can do.
std::optional<double> ceilingMbps(const SurveyedHost& first, const SurveyedHost& second,
                                  const std::vector<Candidate>& paths);

// "109 Gb/s" or "15.7 Mb/s"
std::string rateText(double mbps);
// "a; b; c; d; and 3 more"
std::string listCases(std::vector<std::string> cases);

}  // namespace spark::cluster
