#include "tools/cluster/speed.h"

#include <map>
#include <set>

#include "spark/text.h"
#include "topology/counters.h"
#include "topology/wording.h"

namespace spark::cluster {
namespace {

// Healthy Sparks reach 98% of a half's ceiling, and NVIDIA's pass mark is 89% of a port's.
constexpr double kLeastOfCeiling = 0.8;
// Both ways they carry 98% of the sum of the two directions, and faulty ones 55%.
constexpr double kLeastOfBothDirections = 0.75;
// With no ceiling there is only the twin to compare with, and that is a measurement too.
constexpr double kLeastOfTwin = 0.6;
// The path has the cable to itself, so far fewer notices than in a job explain a slow run.
constexpr uint64_t kPacketsPerNotice = 1000;

enum class Fault : uint8_t { kLossy, kFailed, kCongested, kSlow, kSlowTogether, kSlowBothWays };

struct Verdict {
  Fault fault = Fault::kFailed;
  Flow flow = kForward;
  double expectedMbps = 0;
  const char* source = "";  // of that expectation
};

bool showsLoss(const Sample& sample) { return losesPackets(sample.counted); }

std::optional<Flow> lossyFlow(const Trial& trial) {
  for (const Flow flow : kFlows) {
    const std::vector<Sample>& samples = trial.samples[flow];
    if (!samples.empty() && std::all_of(samples.begin(), samples.end(), showsLoss)) return flow;
  }
  return std::nullopt;
}

std::optional<double> ceilingOf(const Survey& survey, const Measurement& measurement, const Trial& trial) {
  return ceilingMbps(survey.hosts[measurement.link.first.host], survey.hosts[measurement.link.second.host],
                     trial.paths);
}

bool isTogether(const Trial& trial) { return trial.paths.size() > 1; }

// The trial whose speed stands in for this one's ceiling, if it has none.
std::optional<size_t> yardstickOf(const Survey& survey, const Measurement& measurement, const Trial& trial) {
  if (isTogether(trial) || measurement.link.paths.size() < 2 || ceilingOf(survey, measurement, trial))
    return std::nullopt;
  return &trial == measurement.trials.data() ? 1 : 0;
}

std::optional<Verdict> judgeFlow(const Survey& survey, const Measurement& measurement, const Trial& trial, Flow flow) {
  Verdict verdict{flow == kBothWays   ? Fault::kSlowBothWays
                  : isTogether(trial) ? Fault::kSlowTogether
                                      : Fault::kSlow,
                  flow};
  double least = kLeastOfTwin;
  if (const std::optional<double> ceiling = ceilingOf(survey, measurement, trial); !ceiling) {
    const std::optional<size_t> twin = yardstickOf(survey, measurement, trial);
    if (!twin || measurement.trials[*twin].samples[flow].empty()) return std::nullopt;
    // Its slowest run, since a busy host slows both halves and they take turns.
    verdict.source = "the other half carries";
    verdict.expectedMbps = std::ranges::min(measurement.trials[*twin].samples[flow], {}, &Sample::mbps).mbps;
  } else if (flow == kBothWays) {
    verdict.source = "the two directions alone add up to";
    verdict.expectedMbps = trial.mbps(kForward).value_or(0) + trial.mbps(kBackward).value_or(0);
    least = kLeastOfBothDirections;
  } else {
    verdict.source = "PCIe and the cable allow";
    verdict.expectedMbps = *ceiling;
    least = kLeastOfCeiling;
  }
  if (!trial.mbps(flow) || *trial.mbps(flow) >= least * verdict.expectedMbps) return std::nullopt;

  const auto congested = [](const Sample& sample) {
    return sample.counted.congestionEvents >= std::max<uint64_t>(sample.counted.packets / kPacketsPerNotice, 1);
  };
  if (std::all_of(trial.samples[flow].begin(), trial.samples[flow].end(), congested)) verdict.fault = Fault::kCongested;
  return verdict;
}

// One verdict at most: the first explains the rest, and a fault of one half explains what both do together.
std::optional<Verdict> judgeTrial(const Survey& survey, const Measurement& measurement, const Trial& trial) {
  if (isTogether(trial))
    for (const Trial& alone : measurement.trials)
      if (!isTogether(alone) && judgeTrial(survey, measurement, alone)) return std::nullopt;
  if (const std::optional<Flow> flow = lossyFlow(trial)) return Verdict{Fault::kLossy, *flow};
  if (!trial.failure.empty()) return Verdict{Fault::kFailed};
  for (const Flow flow : kFlows)
    if (const std::optional<Verdict> verdict = judgeFlow(survey, measurement, trial, flow)) return verdict;
  return std::nullopt;
}

std::string describeVerdict(const Survey& survey, const Measurement& measurement, const Trial& trial,
                            const Verdict& verdict) {
  const Link& link = measurement.link;
  const std::string where = isTogether(trial) ? "between " + survey.name(link.first) + " and " +
                                                    survey.name(link.second) + ", both halves together"
                                              : "between " + survey.name(link, trial.paths[0]);
  if (verdict.fault == Fault::kFailed) return where + ": " + bounded(trial.failure, kMaxAdviceLength);

  const size_t sender = (verdict.flow == kForward ? link.first : link.second).host;
  const std::string speed = rateText(*trial.mbps(verdict.flow)) +
                            (verdict.flow == kBothWays ? " both ways" : " from " + survey.hosts[sender].name);
  const HalfCounters counted = trial.counted();
  const auto tally = [&](uint64_t events, const char* what) {
    return std::to_string(events) + " " + what + " in " + std::to_string(counted.packets) + " packets";
  };
  if (verdict.fault == Fault::kLossy) return where + ": " + tally(counted.lossEvents, "loss events") + ", at " + speed;
  std::string text = where + ": " + speed + ", where " + verdict.source + " " + rateText(verdict.expectedMbps);
  if (verdict.fault == Fault::kCongested) text += ", with " + tally(counted.congestionEvents, "congestion notices");
  return text;
}

Finding wordingOf(Fault fault, bool countersRead) {
  const char* reboot =
      "if no job is using the link, reboot both hosts; if it is still slow, unplug their power for a minute";
  switch (fault) {
    case Fault::kLossy:
      return {.cause = Cause::kLossyPath,
              .evidence = "packets are lost",
              .cost = kCostOfLoss,
              .remedy = "try another cable",
              .remedyOnSwitch = kLossOnSwitch};
    case Fault::kCongested:
      return {.cause = Cause::kCongestedPath,
              .evidence = "the network tells the NIC to slow down",
              .cost = "a job runs at that speed",
              .remedy = kCongestionRemedy};
    case Fault::kSlow:
      return {.cause = Cause::kSlowHalf,
              .evidence = countersRead ? "a half is slow, although its counters show no errors,"
                                       : "a half is slow, and its counters cannot be read,",
              .cost = "the port runs below its speed",
              .remedy = reboot};
    case Fault::kSlowTogether:
      return {.cause = Cause::kSlowTogether,
              .evidence = "each half is fast alone, but their speeds do not add up",
              .cost = "the port runs below its speed",
              .remedy = "check that no job is using the link, and that the cable is made for the port's speed",
              .remedyOnSwitch = "look for a slower hop, such as a 100G uplink"};
    case Fault::kSlowBothWays:
      return {.cause = Cause::kSlowBothWays,
              .evidence = "a path is slow only when both directions are busy",
              .cost = "every collective keeps both directions busy, so a job runs at that speed",
              .remedy = reboot};
    case Fault::kFailed: break;
  }
  return {.cause = Cause::kTransferFailed,
          .evidence = "a test packet arrived, but a transfer failed",
          .cost = "a job stalls or fails on that path",
          .remedy = "fix what the error names, or else try another cable"};
}

// On a switch, a faulty port spoils every measurement that it is in, and each of its partners has a good one.
std::vector<PortId> suspects(const Survey& survey, const std::set<const Measurement*>& faulty) {
  std::set<PortId> involved;
  std::set<PortId> cleared;
  for (const Measurement& measurement : survey.measurements)
    (faulty.contains(&measurement) ? involved : cleared).insert({measurement.link.first, measurement.link.second});
  std::vector<PortId> ports;
  std::set_difference(involved.begin(), involved.end(), cleared.begin(), cleared.end(), std::back_inserter(ports));
  return ports.empty() ? std::vector(involved.begin(), involved.end()) : ports;
}

void noteWhatWasChecked(const Survey& survey, const std::set<Fault>& found, Diagnosis& diagnosis) {
  bool counters = true;
  bool ceilings = true;
  for (const Measurement& measurement : survey.measurements) {
    for (const Trial& trial : measurement.trials) {
      if (trial.mbps(kForward) && !trial.countersRead()) counters = false;
      if (!ceilingOf(survey, measurement, trial)) ceilings = false;
    }
  }
  if (!counters) diagnosis.unchecked.push_back({"packet loss", "", "a device has no counters that can be read"});
  if (!ceilings)
    diagnosis.unchecked.push_back({"measured speed", "",
                                   "a device reports no PCIe link, so its highest speed is not known and the halves "
                                   "were compared only with each other"});
  if (counters && !found.contains(Fault::kLossy) && !found.contains(Fault::kFailed))
    diagnosis.fine.emplace_back("packet loss");
  if (ceilings && found.empty()) diagnosis.fine.emplace_back("measured speed");
}

}  // namespace

Measurement planMeasurement(const Link& link) {
  Measurement measurement{.link = link};
  for (const Candidate& path : link.paths) measurement.trials.push_back({.paths = {path}});
  if (link.paths.size() > 1) measurement.trials.push_back({.paths = link.paths});
  return measurement;
}

std::optional<NextRun> nextRun(const Survey& survey, const Measurement& measurement) {
  // Runs on a path that loses packets take long to drain, so there are no more of them than it takes to be sure.
  bool halfIsBroken = false;
  for (size_t index = 0; index < measurement.trials.size(); index++) {
    const Trial& trial = measurement.trials[index];
    if (halfIsBroken && isTogether(trial)) break;
    const std::optional<Flow> lossy = lossyFlow(trial);
    if (!trial.failure.empty() || (lossy && trial.samples[*lossy].size() >= kRunsToConfirm)) {
      halfIsBroken = true;
      continue;
    }
    if (lossy) return NextRun{index, *lossy};
    for (const Flow flow : kFlows)
      if (trial.samples[flow].empty()) return NextRun{index, flow};
  }
  for (size_t index = 0; index < measurement.trials.size(); index++) {
    const Trial& trial = measurement.trials[index];
    const std::optional<Verdict> verdict = judgeTrial(survey, measurement, trial);
    if (!verdict || lossyFlow(trial) || !trial.failure.empty()) continue;
    const size_t runs = trial.samples[verdict->flow].size();
    if (const std::optional<size_t> twin = yardstickOf(survey, measurement, trial)) {
      const Trial& other = measurement.trials[*twin];
      if (other.failure.empty() && other.samples[verdict->flow].size() < runs) return NextRun{*twin, verdict->flow};
    }
    if (runs < kRunsToConfirm) return NextRun{index, verdict->flow};
  }
  return std::nullopt;
}

bool isLossy(const Survey& survey, const Link& link, const Candidate& path) {
  for (const Measurement& measurement : survey.measurements)
    for (const Trial& trial : measurement.trials)
      if (measurement.link.first == link.first && measurement.link.second == link.second &&
          trial.paths == std::vector{path} && lossyFlow(trial))
        return true;
  return false;
}

Diagnosis judgeSpeeds(const Survey& survey) {
  struct Group {
    std::vector<std::string> lines;
    std::set<const Measurement*> measurements;
    bool countersRead = true;
  };
  std::map<Fault, Group> cases;
  for (const Measurement& measurement : survey.measurements) {
    for (const Trial& trial : measurement.trials) {
      const std::optional<Verdict> verdict = judgeTrial(survey, measurement, trial);
      if (!verdict) continue;
      cases[verdict->fault].lines.push_back(describeVerdict(survey, measurement, trial, *verdict));
      cases[verdict->fault].measurements.insert(&measurement);
      if (!trial.countersRead()) cases[verdict->fault].countersRead = false;
    }
  }

  Diagnosis diagnosis;
  std::set<Fault> found;
  for (const auto& [fault, of] : cases) {
    found.insert(fault);
    Finding& finding = diagnosis.findings.emplace_back(wordingOf(fault, of.countersRead));
    finding.evidence += " " + listCases(of.lines);
    const std::vector<PortId> ports = suspects(survey, of.measurements);
    for (const PortId port : ports) finding.addHost(survey.hosts[port.host].name);
    if (ports.size() == 1) finding.evidence += ". Every affected pair includes " + survey.name(ports[0]);
  }
  if (!survey.measurements.empty()) noteWhatWasChecked(survey, found, diagnosis);
  return diagnosis;
}

}  // namespace spark::cluster
