// A frame in Prometheus's text format, for node_exporter's textfile collector.
#include <cinttypes>
#include <map>

#include "spark/text.h"
#include "tools/top/frame.h"

namespace spark::inline tools {
namespace {

struct Metric {
  const char* name;
  const char* help;
};

constexpr Metric kProcesses{"processes", "Processes in which the plugin is running."};
constexpr Metric kHealthy{
    "healthy", "1 unless a process is silent, uses TCP between hosts, or has lost a connection, path or control link."};
constexpr Metric kRetransmissions{"retransmissions_total", "The NIC's loss and retransmission events since boot."};
constexpr Metric kCongestion{"congestion_events_total", "The NIC's congestion events since boot."};
constexpr Metric kAnswering{"process_answering", "1 if the process gave its status."};
constexpr Metric kLinkUp{"control_link_up", "1 if the control link to the peer is up."};
constexpr Metric kConnections{"connections", "Open connections with the peer."};
constexpr Metric kRecoveries{"recoveries_total", "Times that a connection was rebuilt."};
constexpr Metric kResent{"resent_messages_total", "Messages sent again after a connection was rebuilt."};
constexpr Metric kOldest{"oldest_open_request_age_seconds", "Age of the oldest open request; 0 with awaits=\"none\"."};
constexpr Metric kPathState{"path_state", "1 for the state that the path on this half is in."};
constexpr Metric kSent{"sent_bytes_total", "Payload sent."};
constexpr Metric kReceived{"received_bytes_total", "Payload received."};
constexpr Metric kForwarded{"forwarded_bytes_total", "Payload passed on from one other rank to another."};
constexpr Metric kRelayBuffers{"relay_buffer_bytes", "Memory held for passing on the payload of other ranks."};
constexpr Metric kLastChange{"last_change_age_seconds", "Time since the process last reported a change."};

std::string label(const char* name, const std::string& value) {
  std::string text = std::string(name) + "=\"";
  for (const char letter : printable(value)) {
    if (letter == '\\' || letter == '"') text += '\\';
    text += letter;
  }
  return text + '"';
}

// The collector refuses a file in which a metric's samples are apart, or one is there twice.
class Exposition {
 public:
  void add(const Metric& metric, const std::vector<std::string>& labels, uint64_t value) {
    put(metric, labels, std::to_string(value));
  }
  void add(const Metric& metric, const std::vector<std::string>& labels, Duration value) {
    put(metric, labels, format("%.3f", std::chrono::duration<double>(value).count()));
  }

  std::string text() const {
    std::string text;
    for (const auto& [name, family] : families_) {
      text += format("# HELP %s %s\n# TYPE %s %s\n", name.c_str(), family.help, name.c_str(),
                     name.ends_with("_total") ? "counter" : "gauge");
      for (const auto& [labels, value] : family.samples)
        text += format("%s%s %s\n", name.c_str(), labels.c_str(), value.c_str());
    }
    return text;
  }

 private:
  struct Family {
    const char* help;
    std::map<std::string, std::string> samples;
  };

  void put(const Metric& metric, const std::vector<std::string>& labels, const std::string& value) {
    Family& family = families_.try_emplace(std::string("spark_net_") + metric.name, Family{metric.help}).first->second;
    family.samples[labels.empty() ? "" : "{" + join(labels, ",") + "}"] = value;
  }

  std::map<std::string, Family> families_;
};

void addPeer(Exposition& metrics, const std::string& ofProcess, const PeerFrame& peer) {
  const PeerStatus& status = peer.status;
  const std::string ofPeer =
      join({ofProcess, label("peer", status.host.name), label("peer_id", format("%016" PRIx64, status.id))}, ",");
  metrics.add(kLinkUp, {ofPeer}, status.linkUp);
  metrics.add(kConnections, {ofPeer}, status.connections);
  metrics.add(kRecoveries, {ofPeer}, status.recoveries);
  metrics.add(kResent, {ofPeer}, status.resent);
  metrics.add(kOldest, {ofPeer, label("awaits", status.oldest ? awaitsName(status.oldest->awaits) : "none")},
              status.oldest ? status.oldest->age : Duration{});
  for (const RailRow& rail : peer.rails) {
    const std::string ofHalf = label("half", rail.half);
    metrics.add(kSent, {ofPeer, ofHalf}, rail.total.sent);
    metrics.add(kReceived, {ofPeer, ofHalf}, rail.total.received);
    using enum PathStatus::State;
    for (const PathStatus::State state : {kInUse, kUnanswered, kSpare, kLost})
      metrics.add(kPathState, {ofPeer, ofHalf, label("state", stateName(state))}, rail.state == state);
  }
}

}  // namespace

std::string toMetrics(const Frame& frame) {
  Exposition metrics;
  metrics.add(kProcesses, {}, frame.processes.size());
  metrics.add(kHealthy, {}, frame.healthy());
  for (const HalfFrame& half : frame.halves) {
    if (!half.now.counters) continue;
    metrics.add(kRetransmissions, {label("half", half.now.name)}, half.now.counters->lossEvents);
    metrics.add(kCongestion, {label("half", half.now.name)}, half.now.counters->congestionEvents);
  }
  for (const auto& [process, peers, forwarded] : frame.processes) {
    const std::string ofProcess =
        join({label("id", process.id), label("pid", std::to_string(process.pid)), label("name", process.name)}, ",");
    metrics.add(kAnswering, {ofProcess}, process.status.has_value());
    if (process.status && !process.status->changes.empty())
      metrics.add(kLastChange, {ofProcess}, process.status->changes.back().ago);
    for (const PeerFrame& peer : peers) addPeer(metrics, ofProcess, peer);
    for (const ForwardedRow& row : forwarded) {
      const std::vector labels{ofProcess, label("from", row.total.from), label("to", row.total.to)};
      metrics.add(kForwarded, labels, row.total.bytes);
      metrics.add(kRelayBuffers, labels, row.total.bufferBytes);
    }
  }
  return metrics.text();
}

}  // namespace spark::inline tools
