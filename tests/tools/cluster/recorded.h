// Surveys of made-up clusters, with the speeds that Spark owners report. None of the addresses is ever dialled.
#pragma once

#include "tests/unit/topology/hosts.h"
#include "tools/cluster/judging.h"
#include "tools/cluster/speed.h"
#include "topology/subnets.h"

namespace spark::cluster {

using test::kA0;
using test::kA1;
using test::kB0;
using test::kB1;
using test::Names;
using test::Node;
using test::says;

class Recorded {
 public:
  // Changes what a healthy run gives.
  using Spoil = std::function<void(const Link&, const Trial&, Flow, Sample&)>;

  explicit Recorded(int hosts) {
    for (int number = 1; number <= hosts; number++) nodes.push_back(Node::spark(number));
  }

  static Recorded pair() { return std::move(Recorded(2).wire({{0, 0}, {1, 0}})); }

  static Recorded switched(size_t hosts) {
    std::vector<PortId> ports;
    for (size_t host = 0; host < hosts; host++) ports.push_back({host, 0});
    return std::move(Recorded(static_cast<int>(hosts)).wire(ports));
  }

  // Each host's port 0 goes to the next one's port 1.
  static Recorded ring(const std::vector<size_t>& order) {
    Recorded cluster(static_cast<int>(order.size()));
    for (size_t at = 0; at < order.size(); at++) cluster.wire({{order[at], 0}, {order[(at + 1) % order.size()], 1}});
    return cluster;
  }

  // With a subnet for each half.
  Recorded& wire(const std::vector<PortId>& ports) {
    for (const auto [host, port] : ports)
      for (const size_t side : {size_t{0}, size_t{1}})
        nodes[host]
            .setUp(port + 2 * side, true)
            .give(port + 2 * side, format("192.168.%zu.%zu/24", 100 + 2 * wires.size() + side, 10 + host));
    wires.push_back(ports);
    return *this;
  }

  Survey probe() const {
    Survey survey;
    for (const Node& node : nodes)
      survey.hosts.push_back(makeSurveyedHost(node.host.name, {.version = "0.1.0", .host = node.host}));
    for (size_t first = 0; first < nodes.size(); first++)
      for (size_t second = first + 1; second < nodes.size(); second++)
        survey.reaches.push_back(reach(survey, first, second));
    return survey;
  }

  Survey survey(const Spoil& spoil = {}) const { return measured(probe(), spoil); }

  static Survey measured(Survey survey, const Spoil& spoil = {}) {
    for (const std::vector<Link>& round : planRounds(Cabling(survey))) {
      for (const Link& link : round) {
        Measurement measurement = planMeasurement(link);
        while (const std::optional<NextRun> next = nextRun(survey, measurement)) {
          Trial& trial = measurement.trials[next->trial];
          Sample sample = healthy(trial, next->flow);
          if (spoil) spoil(link, trial, next->flow, sample);
          trial.samples[next->flow].push_back(sample);
        }
        survey.measurements.push_back(measurement);
      }
    }
    return survey;
  }

  std::vector<Node> nodes;
  std::vector<std::vector<PortId>> wires;
  // Changes a candidate on a wire, or returns false to make it fail.
  std::function<bool(Candidate&)> passes = [](Candidate&) { return true; };

 private:
  // Together they reach NVIDIA's pass mark, and no more.
  static Sample healthy(const Trial& trial, Flow flow) {
    const double alone = flow == kBothWays ? 213000 : 109000;
    const double together = flow == kBothWays ? 350000 : 175000;
    return {trial.paths.size() == 1 ? alone : together, {.packets = 1600000}};
  }

  bool onOneWire(PortId one, PortId other) const {
    return std::any_of(wires.begin(), wires.end(), [&](const std::vector<PortId>& ports) {
      return std::count(ports.begin(), ports.end(), one) != 0 && std::count(ports.begin(), ports.end(), other) != 0;
    });
  }

  // As on a wire, only addresses in one subnet and link-local ones pass.
  Reach reach(const Survey& survey, size_t first, size_t second) const {
    const HostSummary& ours = survey.hosts[first].summary;
    const HostSummary& theirs = survey.hosts[second].summary;
    Reach found{.first = first, .second = second, .ipv4Paths = std::vector<Candidate>()};
    for (Candidate path : findCandidates(ours, theirs)) {
      const Address& from = path.local.gid.address;
      const bool wired =
          onOneWire({first, ours.find(path.local.half)->port}, {second, theirs.find(path.remote.half)->port});
      if (!wired || (from.isV4() && commonPrefix(from, path.remote.gid.address) < 24) || !passes(path)) {
        found.failed.push_back({path, FailedProbe::Cause::kNoNeighbour});
        continue;
      }
      found.paths.push_back(path);
      if (from.isV4()) found.ipv4Paths->push_back(path);
    }
    return found;
  }
};

}  // namespace spark::cluster
