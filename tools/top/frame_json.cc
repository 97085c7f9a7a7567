// A frame as JSON.
#include <nlohmann/json.hpp>

#include "tools/top/frame.h"

namespace spark::inline tools {
namespace {

double secondsOf(Duration duration) { return std::chrono::duration<double>(duration).count(); }

Json textOrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json peerJson(const PeerFrame& peer) {
  const PeerStatus& status = peer.status;
  Json rails = Json::array();
  for (const RailRow& rail : peer.rails)
    rails.push_back({{"half", rail.half},
                     {"remote_half", textOrNull(rail.remoteHalf)},
                     {"state", stateName(rail.state)},
                     {"evidence", textOrNull(rail.evidence)},
                     {"sent_bytes", rail.total.sent},
                     {"received_bytes", rail.total.received},
                     {"sent_bytes_per_second", rail.rate.sent},
                     {"received_bytes_per_second", rail.rate.received}});
  Json oldest;
  if (status.oldest)
    oldest = {{"kind", status.oldest->sending ? "send" : "receive"},
              {"message", status.oldest->message},
              {"bytes", status.oldest->bytes},
              {"age_seconds", secondsOf(status.oldest->age)},
              {"awaits", awaitsName(status.oldest->awaits)}};
  return {{"host", status.host.name},          {"control_link_up", status.linkUp},
          {"connections", status.connections}, {"recoveries", status.recoveries},
          {"resent_messages", status.resent},  {"halves", rails},
          {"oldest_open_request", oldest},     {"failure", textOrNull(status.failure)},
          {"relays", status.relays},           {"payload_on_tcp", peer.payloadOnTcp}};
}

Json processJson(const ProcessFrame& frame) {
  const ProcessStatus& process = frame.process;
  Json peers = Json::array();
  for (const PeerFrame& peer : frame.peers) peers.push_back(peerJson(peer));
  Json forwarded = Json::array();
  for (const auto& [total, rate] : frame.forwarded)
    forwarded.push_back({{"from", total.from},
                         {"to", total.to},
                         {"connections", total.connections},
                         {"bytes", total.bytes},
                         {"bytes_per_second", rate},
                         {"buffer_bytes", total.bufferBytes}});
  Json changes = Json::array();
  if (process.status)
    for (const StateChange& change : process.status->changes)
      changes.push_back({{"seconds_ago", secondsOf(change.ago)}, {"line", change.line}});
  return {{"id", process.id},
          {"pid", process.pid != 0 ? Json(process.pid) : Json()},
          {"name", textOrNull(process.name)},
          {"problem", textOrNull(process.problem)},
          {"loss_not_watched", halvesNotWatched(process)},
          {"peers", peers},
          {"forwarded", forwarded},
          {"changes", changes}};
}

}  // namespace

Json toJson(const Frame& frame) {
  Json halves = Json::array();
  for (const HalfFrame& half : frame.halves)
    halves.push_back({{"half", half.now.name},
                      {"sent_bytes_per_second", half.rate.sent},
                      {"received_bytes_per_second", half.rate.received},
                      {"retransmissions", half.now.counters.value_or(HalfCounters{}).lossEvents},
                      {"congestion_events", half.now.counters.value_or(HalfCounters{}).congestionEvents},
                      {"counters_visible", half.now.counters.has_value()}});
  Json processes = Json::array();
  for (const ProcessFrame& process : frame.processes) processes.push_back(processJson(process));
  return {{"host", frame.host}, {"healthy", frame.healthy()}, {"halves", halves}, {"processes", processes}};
}

}  // namespace spark::inline tools
