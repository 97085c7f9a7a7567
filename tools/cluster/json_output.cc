#include "tools/cluster/json_output.h"

#include <nlohmann/json.hpp>

#include "tools/cluster/cabling.h"
#include "topology/wording.h"

namespace spark::cluster {
namespace {

Json bytesPerSecond(std::optional<double> mbps) { return mbps ? Json(std::llround(*mbps * 1e6 / 8)) : Json(); }

Json microseconds(std::optional<Duration> time) {
  return time ? Json(std::chrono::duration<double, std::micro>(*time).count()) : Json();
}

Json textOrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json pathsJson(const HostSummary& from, const HostSummary& to, const std::vector<Candidate>& paths) {
  Json list = Json::array();
  for (const Candidate& path : paths) {
    Json& entry = list.emplace_back();
    entry["from_half"] = halfName(from, path.local.half);
    entry["from_address"] = path.local.gid.address.text();
    entry["to_half"] = halfName(to, path.remote.half);
    entry["to_address"] = path.remote.gid.address.text();
    entry["type"] = gidTypeName(path.local.gid.type);
    entry["mtu"] = path.mtu;
  }
  return list;
}

Json trialJson(const Survey& survey, const Link& link, const Trial& trial) {
  Json entry;
  entry["paths"] = pathsJson(survey.summary(link.first), survey.summary(link.second), trial.paths);
  entry["there_bytes_per_s"] = bytesPerSecond(trial.mbps(kForward));
  entry["back_bytes_per_s"] = bytesPerSecond(trial.mbps(kBackward));
  entry["both_ways_bytes_per_s"] = bytesPerSecond(trial.mbps(kBothWays));
  entry["ceiling_bytes_per_s"] =
      bytesPerSecond(ceilingMbps(survey.hosts[link.first.host], survey.hosts[link.second.host], trial.paths));
  entry["packets"] = trial.counted().packets;
  entry["loss_events"] = trial.counted().lossEvents;
  entry["congestion_events"] = trial.counted().congestionEvents;
  entry["failure"] = textOrNull(trial.failure);
  return entry;
}

Json linkJson(const Survey& survey, const Link& link) {
  Json entry;
  entry["from"] = survey.hosts[link.first.host].name;
  entry["from_port"] = link.first.port;
  entry["to"] = survey.hosts[link.second.host].name;
  entry["to_port"] = link.second.port;
  entry["paths"] = pathsJson(survey.summary(link.first), survey.summary(link.second), link.paths);
  entry["speeds"] = Json::array();
  for (const Measurement& measurement : survey.measurements)
    if (measurement.link.first == link.first && measurement.link.second == link.second)
      for (const Trial& trial : measurement.trials) entry["speeds"].push_back(trialJson(survey, link, trial));
  return entry;
}

Json sizeJson(const SweptSize& size) {
  Json entry;
  entry["bytes"] = size.bytes;
  entry["bytes_per_s"] = bytesPerSecond(size.mbps);
  entry["round_trips"] = size.roundTrips;
  entry["median_us"] = microseconds(size.median);
  entry["p99_us"] = microseconds(size.percentile99);
  entry["shares"] = size.shares;
  return entry;
}

}  // namespace

Json surveyJson(const Survey& survey, const Diagnosis& diagnosis) {
  const Cabling cabling(survey);
  Json document = toJson(diagnosis);
  document["hosts"] = Json::array();
  for (const SurveyedHost& host : survey.hosts) document["hosts"].push_back(host.name);
  document["links"] = Json::array();
  for (const Link& link : cabling.links) document["links"].push_back(linkJson(survey, link));
  document["ring_order"] = nullptr;
  for (const size_t host : cabling.ringOrder) document["ring_order"].push_back(survey.hosts[host].name);
  return document;
}

void printJson(const Console& console, const Sweep& sweep) {
  Json document;
  document["healthy"] = sweep.healthy();
  document["from"] = sweep.from.name;
  document["to"] = sweep.to.name;
  document["paths"] = pathsJson(sweep.from.summary, sweep.to.summary, sweep.paths);
  document["ceiling_bytes_per_s"] = bytesPerSecond(sweep.ceilingMbps);
  document["sizes"] = Json::array();
  for (const SweptSize& size : sweep.sizes) document["sizes"].push_back(sizeJson(size));
  document["too_slow_from_bytes"] = sweep.tooSlowFrom ? Json(*sweep.tooSlowFrom) : Json();
  document["checked_in_full"] = sweep.checkedInFull;
  document["checked_at_ends"] = sweep.checkedAtEnds;
  document["wrong"] = sweep.wrong;
  document["alerts"] = sweep.alerts;
  document["failure"] = textOrNull(sweep.failure);
  console.print(document);
}

}  // namespace spark::cluster
