// The result as people read it.
#include <algorithm>
#include <cmath>

#include "spark/collnet_limits.h"
#include "spark/text.h"
#include "tools/cluster/sweep.h"
#include "tools/tune/result.h"
#include "topology/wording.h"

namespace spark::tune {
namespace {

std::string timeText(double microseconds) {
  return microseconds >= 1000 ? format("%.2f ms", microseconds / 1000) : format("%.1f us", microseconds);
}

void addCells(const Console& console, const Row& row, std::vector<std::string>& cells) {
  cells.push_back(row.stock ? timeText(row.stock->microseconds) : "-");
  cells.push_back(timeText(row.plugin.microseconds));
  std::string ratio = row.stock ? format("%.2f", row.ratio()) : "-";
  if (row.stock && row.withinNoise()) {
    ratio += " ?";
  } else if (row.stockIsFaster()) {
    ratio = console.paint(Colour::kBad, ratio + " !");
  }
  cells.push_back(ratio);
}

void printTableOf(const Console& console, const Tuning& tuning, nccl::Collective collective) {
  std::vector<std::vector<std::string>> rows{{"", "In a graph", "", "", "Eagerly"},
                                             {"Size", "Stock", "Plugin", "Ratio", "Stock", "Plugin", "Ratio"}};
  if (collective == nccl::Collective::kAllReduce) rows[1].emplace_back("Saved");
  for (const Cell& cell : tuning.cells) {
    if (cell.collective != collective || cell.launch != Launch::kGraph) continue;
    const Row inGraph(tuning, cell);
    std::vector<std::string>& cells = rows.emplace_back(1, cluster::sizeText(cell.bytes));
    addCells(console, inGraph, cells);
    addCells(console, Row(tuning, {collective, cell.bytes, Launch::kEager}), cells);
    if (const std::optional<double> saved = inGraph.millisecondsSavedInStep())
      cells.push_back(format("%.2f ms", *saved));
  }
  console.out << console.paint(Colour::kBold, format("Time of one %s of bf16", nameOf(collective))) << '\n';
  console.printTable(rows, "  ");
  console.out << '\n';
}

void printVerdict(const Console& console, const Tuning& tuning) {
  std::vector<std::string> losses;
  size_t compared = 0, unclear = 0;
  for (const Cell& cell : tuning.cells) {
    const Row row(tuning, cell);
    if (row.stock) compared++;
    if (!row.stockIsFaster()) continue;
    if (row.withinNoise()) {
      unclear++;
    } else {
      losses.push_back(describe(cell.collective, cell.bytes) + (cell.launch == Launch::kGraph ? " in a graph" : ""));
    }
  }
  if (compared == 0) {
    console.out << "No run of stock NCCL finished, so there is nothing to compare the plugin with.\n";
    return;
  }
  console.out << "Stock is NCCL's own transport, with its best settings for that size.\n"
              << "Ratio is the plugin's time divided by stock's, so below 1 the plugin is faster.\n"
              << "A ratio with ? is so near 1 that the difference may be noise.\n"
              << format("Saved is calculated, not measured. It is %d times the difference in a graph,\n",
                        kAllReducesInStep)
              << "since a decode step has about that many all-reduces.\n\n";
  if (!losses.empty())
    console.out << console.paint(Colour::kBad, format("Stock NCCL is faster in %zu of %zu cases, marked with !: %s.",
                                                      losses.size(), compared, listSome(losses, 3).c_str()))
                << '\n';
  if (unclear > 0)
    console.out << format("Stock NCCL is faster by less than the noise in %zu of %zu cases.\n", unclear, compared);
  if (losses.empty() && unclear == 0)
    console.out << console.paint(Colour::kGood, format("Stock NCCL is faster in none of the %zu cases.", compared))
                << '\n';
}

// Over the all-reduces that a decode step can have.
void printGainOver(const Console& console, const Tuning& tuning, const Series& other) {
  double sum = 0;
  int count = 0;
  for (const Cell& cell : tuning.cells) {
    const std::optional<Figure> figure = figureOf(other, cell);
    if (!figure || cell.collective != nccl::Collective::kAllReduce || cell.launch != Launch::kGraph ||
        cell.bytes > kLargestInDecoding)
      continue;
    sum += std::log(Row(tuning, cell).plugin.microseconds / figure->microseconds);
    count++;
  }
  if (count > 0)
    console.out << format("At decode sizes, the mean ratio to %s is %.2f.\n", other.contender.name.c_str(),
                          std::exp(sum / count));
}

void printAlternatives(const Console& console, const Tuning& tuning) {
  using Outcome = Alternative::Outcome;
  std::map<Outcome, std::vector<std::string>> others;
  console.out << '\n'
              << (tuning.changesAnything() ? "These were faster than the plugin's defaults by more than the noise:\n"
                                           : "The profile keeps the plugin's defaults.\n");
  for (const Alternative& each : tuning.alternatives) {
    others[each.outcome].push_back(each.what);
    if (each.outcome == Outcome::kChosen)
      console.out << format("  %s (ratio %.2f, noise %.1f%%)\n", each.what.c_str(), *each.ratio, 100 * *each.noise);
  }
  for (const auto& [outcome, text] :
       {std::pair{Outcome::kOutOfTime, "There was not enough time to test these. Raise --budget to try them: "},
        {Outcome::kOverruled, "Your own NCCL settings decide these: "},
        {Outcome::kNoRoom, "These were faster, but the profile is full. A smaller range of sizes makes room: "}})
    if (others.contains(outcome)) console.out << text << join(others[outcome], "; ") << ".\n";
}

}  // namespace

void printComparison(const Console& console, const Tuning& tuning) {
  for (const nccl::Collective collective : {nccl::Collective::kAllReduce, nccl::Collective::kAllGather})
    printTableOf(console, tuning, collective);
  printVerdict(console, tuning);
  printGainOver(console, tuning, tuning.stock.front());
  printGainOver(console, tuning, tuning.tuned.samples.empty() ? Series{} : tuning.defaults);
  printAlternatives(console, tuning);
}

void printResult(const Console& console, const Result& result) {
  std::vector<std::string> hosts;
  for (const cluster::SurveyedHost& host : result.survey.hosts) hosts.push_back(host.name);
  console.out << format("Measured in %lld s on %s (%s), with NCCL %s from %s%s.\n\n",
                        static_cast<long long>(result.took / 1s), listSome(hosts, 8).c_str(), result.facts.gpu.c_str(),
                        result.profile.nccl.text().c_str(), result.facts.ncclPath.c_str(),
                        result.image.empty() ? "" : (" in " + result.image).c_str());
  printComparison(console, result.tuning);
  if (result.diagnosis.has(Cause::kCpuLatencyDenied))
    console.out << "No run could keep the CPUs out of deep idle states, so small collectives were slower than they can "
                   "be. spark-net doctor gives the fix for cpu-latency-denied.\n";
  for (const Mishap& mishap : result.tuning.mishaps)
    console.out << console.paint(
                       mishap.trouble.kind == Trouble::Kind::kWrongValue ? Colour::kBad : Colour::kAdvice,
                       "A run of " + mishap.who + " " + describe(mishap.trouble.kind) + ": " + mishap.trouble.detail)
                << '\n';

  console.out << "\nThe profile is:\n  " << kProfileVariable << '=' << result.profile.text() << '\n';
  if (result.profile.usesCollNet())
    console.out << "Its rules for the one-step all-reduce also need " << kCollNetVariable
                << "=1 on every host. spark-net docker-args adds that.\n";
  else if (result.survey.hosts[0].examination.reading().settings.collNet)
    console.out << "The one-step all-reduce was not found to be faster at any size, so unset " << kCollNetVariable
                << ".\n";
}

}  // namespace spark::tune
