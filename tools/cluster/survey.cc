#include "tools/cluster/survey.h"

#include <map>

#include "settings/reading.h"
#include "spark/text.h"
#include "topology/pcie.h"
#include "topology/wording.h"

namespace spark::cluster {

SurveyedHost makeSurveyedHost(const std::string& name, Examination examination) {
  examination.host.name = name;
  HostSummary summary = summarize(examination.host, {.ports = examination.reading().settings.ports});
  return {name, std::move(examination), std::move(summary)};
}

std::optional<double> Trial::mbps(Flow flow) const {
  std::optional<double> best;
  for (const Sample& sample : samples[flow]) best = std::max(best.value_or(0), sample.mbps);
  return best;
}

HalfCounters Trial::counted() const {
  HalfCounters total;
  for (const std::vector<Sample>& ofFlow : samples) {
    for (const Sample& sample : ofFlow) {
      total.packets += sample.counted.packets;
      total.lossEvents += sample.counted.lossEvents;
      total.congestionEvents += sample.counted.congestionEvents;
    }
  }
  return total;
}

bool Trial::countersRead() const {
  return counted().packets != 0 && std::ranges::none_of(samples, [](const std::vector<Sample>& ofFlow) {
           return std::ranges::any_of(ofFlow, &Sample::countedAtOneEnd);
         });
}

std::string Survey::name(PortId port) const { return format("%s port %d", hosts[port.host].name.c_str(), port.port); }

std::string Survey::name(const Link& link, const Candidate& path) const {
  return halfOnHost(summary(link.first), path.local.half) + " and " +
         halfOnHost(summary(link.second), path.remote.half);
}

const HalfInfo* findHalf(const SurveyedHost& host, HalfKey half) {
  for (const HalfInfo& info : host.examination.host.halves)
    if (info.key() == half) return &info;
  return nullptr;
}

std::optional<double> ceilingMbps(const SurveyedHost& first, const SurveyedHost& second,
                                  const std::vector<Candidate>& paths) {
  std::optional<double> ceiling;
  for (const auto& [host, end] : {std::pair(&first, &Candidate::local), std::pair(&second, &Candidate::remote)}) {
    std::map<uint8_t, double> links;
    std::map<uint8_t, double> wires;
    for (const Candidate& path : paths) {
      const HalfInfo* info = findHalf(*host, (path.*end).half);
      const HalfSummary* half = host->summary.find((path.*end).half);
      if (!info || !half || !linkIsKnown(*info) || half->wireMbps == 0) return std::nullopt;
      links[half->link] = half->linkMbps;
      wires[half->port] = half->wireMbps * wireEfficiency(path.mtu) / 100;
    }
    for (const std::map<uint8_t, double>* parts : {&links, &wires}) {
      double total = 0;
      for (const auto& [number, mbps] : *parts) total += mbps;
      ceiling = std::min(ceiling.value_or(total), total);
    }
  }
  return paths.empty() ? std::nullopt : ceiling;
}

std::string rateText(double mbps) {
  const double value = mbps >= 1000 ? mbps / 1000 : mbps;
  return format("%.*f %s", value >= 100 ? 0 : 1, value, mbps >= 1000 ? "Gb/s" : "Mb/s");
}

std::string listCases(std::vector<std::string> cases) {
  constexpr size_t kMostCases = 4;
  if (const size_t count = cases.size(); count > kMostCases) {
    cases.resize(kMostCases);
    cases.push_back(format("and %zu more", count - kMostCases));
  }
  return join(cases, "; ");
}

}  // namespace spark::cluster
