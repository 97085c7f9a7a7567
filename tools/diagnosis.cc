#include "tools/diagnosis.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "spark/text.h"

namespace spark::inline tools {
namespace {

size_t countAdvice(const Diagnosis& diagnosis) {
  return static_cast<size_t>(std::ranges::count(diagnosis.findings, Severity::kAdvice, &Finding::severity));
}

// A fix may depend on those before it, whichever of them fail.
std::vector<Finding> inOrderOfFixing(std::vector<Finding> findings) {
  std::ranges::stable_sort(findings, {}, &Finding::cause);
  return findings;
}

void printFinding(const Console& console, const Finding& finding, const std::vector<Step>& steps) {
  console.out << (finding.serious() ? console.paint(Colour::kBad, "PROBLEM") : console.paint(Colour::kAdvice, "advice"))
              << ' ' << console.paint(Colour::kBold, finding.id())
              << (finding.subjects.empty() ? "" : " on " + printable(join(finding.hosts(), ", "))) << '\n';
  for (const auto& [label, text] : {std::pair("Evidence: ", finding.evidence), std::pair("Cost:     ", finding.cost),
                                    std::pair("Fix:      ", finding.wholeRemedy())})
    if (!text.empty()) console.out << "  " << label << printable(text) << '\n';

  std::string heading;
  for (const Step& step : steps) {
    if (std::exchange(heading, step.where()) != step.where()) console.out << "  Run " << printable(heading) << ":\n";
    console.out << "    " << printable(step.command) << '\n';
  }
  console.out << '\n';
}

// One line for each reason, however many checks and hosts share it.
void printUnchecked(const Console& console, const std::vector<Unchecked>& unchecked) {
  struct Line {
    std::string why;
    std::vector<std::string> checks;
    std::vector<std::string> hosts;
  };
  std::vector<Line> byHost;
  for (const Unchecked& entry : unchecked) {
    auto line = std::ranges::find_if(
        byHost, [&](const Line& seen) { return seen.why == entry.why && seen.hosts.front() == entry.host; });
    if (line == byHost.end()) line = byHost.insert(line, {.why = entry.why, .hosts = {entry.host}});
    if (std::ranges::count(line->checks, entry.check) == 0) line->checks.push_back(entry.check);
  }
  std::vector<Line> lines;
  for (const Line& own : byHost) {
    const auto same =
        std::ranges::find_if(lines, [&](const Line& seen) { return seen.why == own.why && seen.checks == own.checks; });
    if (same == lines.end()) {
      lines.push_back(own);
    } else {
      same->hosts.push_back(own.hosts.front());
    }
  }
  for (const Line& line : lines) {
    const std::string hosts = join(line.hosts, ", ");
    console.out << printable("Not checked" + (hosts.empty() ? "" : " on " + hosts) + ": " + join(line.checks, ", ") +
                             " (" + line.why + ")")
                << '\n';
  }
}

}  // namespace

void Diagnosis::report(const std::string& check, const std::vector<Finding>& found) {
  if (found.empty()) fine.push_back(check);
  findings.insert(findings.end(), found.begin(), found.end());
}

void Diagnosis::merge(const Diagnosis& other) {
  const auto wording = [](const Finding& finding) {
    return std::tie(finding.cause, finding.evidence, finding.cost, finding.remedy, finding.severity);
  };
  for (const Finding& finding : other.findings) {
    const auto alike = std::ranges::find(findings, wording(finding), wording);
    if (alike == findings.end()) {
      findings.push_back(finding);
      continue;
    }
    alike->subjects.insert(alike->subjects.end(), finding.subjects.begin(), finding.subjects.end());
    alike->changes.insert(alike->changes.end(), finding.changes.begin(), finding.changes.end());
  }
  hosts.insert(other.hosts.begin(), other.hosts.end());
  unchecked.insert(unchecked.end(), other.unchecked.begin(), other.unchecked.end());
  for (const std::string& check : other.fine)
    if (std::ranges::find(fine, check) == fine.end()) fine.push_back(check);
  std::erase_if(fine, [&](const std::string& check) {
    return std::ranges::any_of(findings,
                               [&](const Finding& finding) { return factsOf(finding.cause).check == check; }) ||
           std::ranges::count(unchecked, check, &Unchecked::check) != 0;
  });
}

bool Diagnosis::has(Cause cause) const { return std::ranges::count(findings, cause, &Finding::cause) != 0; }

std::vector<Step> Diagnosis::stepsFor(const Finding& finding) const {
  std::vector<Step> steps;
  for (const std::string& host : finding.hosts()) {
    std::vector<change::Any> changes;
    for (const Change& change : finding.changes)
      if (change.host == host) changes.push_back(change.what);
    if (changes.empty()) continue;
    const std::vector<Step> own = commandsFor(*hosts.at(host), changes);
    steps.insert(steps.end(), own.begin(), own.end());
  }
  return steps;
}

Exit Diagnosis::exit() const { return countAdvice(*this) == findings.size() ? Exit::kHealthy : Exit::kFindings; }

Json toJson(const Diagnosis& diagnosis) {
  Json findings = Json::array();
  for (const Finding& finding : inOrderOfFixing(diagnosis.findings)) {
    Json steps = Json::array();
    for (const Step& step : diagnosis.stepsFor(finding))
      steps.push_back({{"host", step.host}, {"command", step.command}, {"outside_container", step.outside()}});
    findings.push_back({{"cause", finding.id()},
                        {"advice", !finding.serious()},
                        {"hosts", finding.hosts()},
                        {"evidence", finding.evidence},
                        {"cost", finding.cost},
                        {"remedy", finding.wholeRemedy()},
                        {"steps", steps}});
  }
  Json unchecked = Json::array();
  for (const Unchecked& entry : diagnosis.unchecked)
    unchecked.push_back({{"check", entry.check}, {"host", entry.host}, {"why", entry.why}});
  return {{"healthy", diagnosis.exit() == Exit::kHealthy},
          {"findings", findings},
          {"not_checked", unchecked},
          {"fine", diagnosis.fine}};
}

void printDiagnosis(const Console& console, const Diagnosis& diagnosis) {
  for (const Finding& finding : inOrderOfFixing(diagnosis.findings))
    printFinding(console, finding, diagnosis.stepsFor(finding));
  if (!diagnosis.fine.empty()) console.out << "Fine: " << printable(join(diagnosis.fine, ", ")) << '\n';
  printUnchecked(console, diagnosis.unchecked);

  const size_t advice = countAdvice(diagnosis);
  const size_t problems = diagnosis.findings.size() - advice;
  const std::string ending = advice == 0 ? "." : format(", with %zu piece%s of advice.", advice, advice > 1 ? "s" : "");
  console.out << (problems == 0 ? console.paint(Colour::kGood, "All clear" + ending)
                                : console.paint(Colour::kBad,
                                                format("%zu problem%s", problems, problems > 1 ? "s" : "") + ending))
              << '\n';
}

}  // namespace spark::inline tools
