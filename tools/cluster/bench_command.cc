// `spark-net bench HOST`
#include "tools/cluster/json_output.h"
#include "tools/cluster/sweep.h"
#include "topology/wording.h"

namespace spark::cluster {
namespace {

// "24.5 GB/s"
std::string bandwidthText(double mbps) {
  const double megabytes = mbps / 8;
  if (megabytes >= 1000) return format("%.2f GB/s", megabytes / 1000);
  return megabytes >= 1 ? format("%.2f MB/s", megabytes) : format("%.1f kB/s", megabytes * 1000);
}

std::string latencyText(Duration latency) {
  const double microseconds = std::chrono::duration<double, std::micro>(latency).count();
  return microseconds >= 1000 ? format("%.2f ms", microseconds / 1000) : format("%.1f us", microseconds);
}

void printSizes(const Console& console, const Sweep& sweep) {
  std::vector<std::vector<std::string>> rows{{"Size", "Bandwidth"}};
  if (sweep.ceilingMbps) rows[0].emplace_back("Of ceiling");
  rows[0].insert(rows[0].end(), {"Median", "99th pct"});
  for (const Candidate& path : sweep.paths) rows[0].push_back(halfName(sweep.from.summary, path.local.half));
  for (std::string& heading : rows[0]) heading = console.paint(Colour::kBold, heading);
  for (const SweptSize& size : sweep.sizes) {
    std::vector<std::string>& row = rows.emplace_back(std::vector{sizeText(size.bytes), bandwidthText(size.mbps)});
    if (sweep.ceilingMbps) row.push_back(format("%.1f%%", 100 * size.mbps / *sweep.ceilingMbps));
    row.insert(row.end(), {latencyText(size.median), size.percentile99 ? latencyText(*size.percentile99) : "-"});
    for (const double share : size.shares) row.push_back(format("%.0f%%", 100 * share));
  }
  console.printTable(rows, "  ");
}

void printSweep(const Console& console, const Sweep& sweep) {
  std::ostream& out = console.out;
  out << "From " << sweep.from.name << " to " << sweep.to.name << (sweep.paths.empty() ? ", over TCP\n" : ", over\n");
  for (const Candidate& path : sweep.paths) out << "  " << describe(sweep.from.summary, sweep.to.summary, path) << '\n';
  if (sweep.ceilingMbps) {
    out << "The ceiling is " << bandwidthText(*sweep.ceilingMbps)
        << ", which is the most that PCIe, the cable and that MTU allow.\n";
  } else if (!sweep.paths.empty()) {
    out << "The ceiling (the highest possible speed) is not known, because a device reports no PCIe link.\n";
  }
  out << '\n';
  printSizes(console, sweep);
  out << "\nLatency is half of a round trip. The 99th percentile is shown only after 100 round trips.\n";
  if (sweep.tooSlowFrom)
    out << "From " << sizeText(*sweep.tooSlowFrom)
        << " on, one message takes longer than a whole run. Raise --seconds to measure those sizes.\n";
  for (const std::string& alert : sweep.alerts)
    out << console.paint(Colour::kAdvice, "A job would warn: " + alert) << '\n';
  if (!sweep.failure.empty()) out << console.paint(Colour::kBad, "The measurement failed: " + sweep.failure) << '\n';

  const std::string checked = "Checked " + std::to_string(sweep.checkedInFull) + " messages in full and " +
                              std::to_string(sweep.checkedAtEnds) + " by their first and last bytes: ";
  out << (sweep.wrong == 0 ? console.paint(Colour::kGood, checked + "none was wrong.")
                           : console.paint(Colour::kBad, checked + std::to_string(sweep.wrong) +
                                                             " were wrong. Do not trust a job's results here."))
      << '\n';
}

class BenchCommand final : public Command {
 public:
  Usage usage() override {
    Usage usage{.name = "bench",
                .summary = "Measure bandwidth and latency to another host, through the plugin's data path",
                .examples = {"spark-net bench spark-b", "spark-net bench spark-b --min-size 8K --max-size 1M --json"},
                .options = {{"HOST", "", "The other host, named as for ssh", &host_, true},
                            {"--min-size", "BYTES", "The smallest message (default: 16)", &smallest_},
                            {"--max-size", "BYTES", "The largest message, up to 256M (default: 16M)", &largest_},
                            {"--seconds", "SECONDS", "How long each run lasts (default: 0.2)", &seconds_}}};
    for (const Option& option : access_.options()) usage.options.push_back(option);
    return usage;
  }

  Exit run(Console& console) override {
    const Sweep sweep = measure(console);
    console.json ? printJson(console, sweep) : printSweep(console, sweep);
    return sweep.healthy() ? Exit::kHealthy : Exit::kFindings;
  }

 private:
  Sweep measure(const Console& console) const {
    const SweepPlan plan{parseSize("--min-size", smallest_), parseSize("--max-size", largest_),
                         checkedSeconds("--seconds", seconds_, 0.01, kLongestRun / 1.0s)};
    if (plan.smallest > plan.largest)
      throw Failure(Failure::Kind::kUsage, "--min-size is " + sizeText(plan.smallest) + ", more than --max-size at " +
                                               sizeText(plan.largest) + ". Give both");
    AgentPool agents(access_, {host_}, ownProgram());
    for (const Finding& absence : agents.absences())
      throw Failure(Failure::Kind::kRemote, Warning(absence.cause, absence.evidence, absence.remedy));
    Progress progress(console, true);
    progress.show("Connecting");
    return runSweep(agents, plan, progress);
  }

  std::string host_;
  std::string smallest_ = "16";
  std::string largest_ = "16M";
  double seconds_ = 0.2;
  Access access_;
};

}  // namespace
}  // namespace spark::cluster

std::unique_ptr<spark::Command> spark::makeBenchCommand() { return std::make_unique<cluster::BenchCommand>(); }
