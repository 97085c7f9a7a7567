// The result for programs. docs/dev/formats.md lists the fields.
#include <array>
#include <nlohmann/json.hpp>

#include "spark/version.h"
#include "tools/tune/result.h"

namespace spark::tune {
namespace {

template <class Value>
Json valueOrNull(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json cellAsJson(const Tuning& tuning, const Cell& cell) {
  const Row row(tuning, cell);
  Json runs = Json::object();
  for (const Series* series : tuning.allSeries())
    if (series->samples.contains(cell)) runs[series->contender.name] = series->samples.at(cell);
  const auto timeOf = [&](const Series& series) {
    const std::optional<Figure> figure = figureOf(series, cell);
    return figure ? Json(figure->microseconds) : Json();
  };
  return {{"collective", nameOf(cell.collective)},
          {"bytes", cell.bytes},
          {"launch", cell.launch == Launch::kGraph ? "graph" : "eager"},
          {"plugin_us", row.plugin.microseconds},
          {"plugin_defaults_us", timeOf(tuning.defaults)},
          {"stock_installed_us", timeOf(tuning.stock.front())},
          {"stock_best_us", row.stock ? Json(row.stock->microseconds) : Json()},
          {"stock_best", row.stock ? Json(row.stock->series->contender.name) : Json()},
          {"ratio", row.stock ? Json(row.ratio()) : Json()},
          {"stock_is_faster", row.stockIsFaster()},
          {"within_noise", row.stock ? Json(row.withinNoise()) : Json()},
          {"calculated_ms_saved_in_decode_step", valueOrNull(row.millisecondsSavedInStep())},
          {"runs_us", runs}};
}

}  // namespace

Json toJson(const Result& result) {
  constexpr std::array kOutcomeIds{"chosen", "not-faster", "out-of-time", "overruled", "in-trouble", "no-room"};
  constexpr std::array kTroubleIds{"failed", "hung", "wrong-value", "over-memory"};
  const Tuning& tuning = result.tuning;
  Json document{{"healthy", result.sound()},
                {"profile", result.profile.text()},
                {"version", versionText()},
                {"nccl", result.profile.nccl.text()},
                {"nccl_path", result.facts.ncclPath},
                {"image", result.image.empty() ? Json() : Json(result.image)},
                {"gpu", result.facts.gpu},
                {"cuda_driver", result.facts.cuda},
                {"seconds", std::chrono::duration<double>(result.took).count()}};
  for (const char* list : {"hosts", "times", "alternatives", "stock_settings", "trouble"})
    document[list] = Json::array();
  for (const cluster::SurveyedHost& host : result.survey.hosts) document["hosts"].push_back(host.name);
  for (const Cell& cell : tuning.cells) document["times"].push_back(cellAsJson(tuning, cell));
  for (const Alternative& each : tuning.alternatives)
    document["alternatives"].push_back({{"what", each.what},
                                        {"outcome", kOutcomeIds.at(static_cast<size_t>(each.outcome))},
                                        {"ratio", valueOrNull(each.ratio)},
                                        {"noise", valueOrNull(each.noise)}});
  for (const Series& series : tuning.stock)
    document["stock_settings"].push_back({{"name", series.contender.name}, {"variables", series.contender.variables}});
  for (const Mishap& mishap : tuning.mishaps)
    document["trouble"].push_back({{"run", mishap.who},
                                   {"kind", kTroubleIds.at(static_cast<size_t>(mishap.trouble.kind))},
                                   {"detail", mishap.trouble.detail}});
  return document;
}

}  // namespace spark::tune
