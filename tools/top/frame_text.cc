// A frame for a person to read.
#include <array>
#include <cinttypes>
#include <sstream>

#include "spark/text.h"
#include "tools/top/frame.h"

namespace spark::inline tools {
namespace {

// A younger request is part of ordinary traffic.
constexpr Duration kWorthShowing = 1s;
constexpr size_t kChangesShown = 5;

std::string countOf(uint64_t count, const char* one, const char* many) {
  return format("%" PRIu64 " %s", count, count == 1 ? one : many);
}

std::string waitText(const OpenRequest& request, const std::string& peer) {
  const std::array awaited{"its message, which " + peer + " has not sent",
                           std::string("the part that travels on the other half"), peer + " to post the receive",
                           "the acknowledgement from " + peer, std::string("the connection to be rebuilt")};
  const std::string size = format(" (%s%u bytes)", request.sending ? "" : "up to ", request.bytes);
  return format("oldest open request: %s %" PRIu64 "%s has waited %s for %s", request.sending ? "send" : "receive",
                request.message, request.bytes > 0 ? size.c_str() : "", ageText(request.age).c_str(),
                awaited.at(static_cast<size_t>(request.awaits)).c_str());
}

void printPeer(const Console& console, const PeerFrame& peer) {
  const PeerStatus& status = peer.status;
  console.out << "  peer " << console.paint(Colour::kBold, status.host.name) << ": "
              << countOf(status.connections, "connection", "connections") << ", "
              << countOf(status.recoveries, "recovery", "recoveries") << ", "
              << countOf(status.resent, "message", "messages") << " sent again";
  if (!status.settled) {
    console.out << ", looking for paths";
  } else if (!status.linkUp) {
    console.out << ", " << console.paint(Colour::kBad, "control link down");
  }
  console.out << '\n';

  static constexpr std::array kColours{Colour::kGood, Colour::kAdvice, Colour::kPlain, Colour::kBad};
  std::vector<std::vector<std::string>> rows;
  for (const RailRow& rail : peer.rails)
    rows.push_back({rail.remoteHalf.empty() ? rail.half : rail.half + " -> " + rail.remoteHalf,
                    console.paint(kColours.at(static_cast<size_t>(rail.state)), stateName(rail.state)),
                    "sent " + byteRateText(rail.rate.sent), "received " + byteRateText(rail.rate.received),
                    rail.evidence});
  console.printTable(rows, "    ");

  if (peer.payloadOnTcp)
    console.out << "    "
                << console.paint(
                       Colour::kBad,
                       "data goes over TCP, which is far slower than RDMA. To see why, run spark-net doctor " +
                           status.host.name)
                << '\n';
  if (!status.failure.empty())
    console.out << "    " << console.paint(Colour::kBad, "failed: " + status.failure) << '\n';
  if (status.oldest && status.oldest->age >= kWorthShowing) {
    console.out << "    " << console.paint(Colour::kAdvice, waitText(*status.oldest, status.host.name)) << '\n';
  } else if (status.connections == 0 && !peer.moving) {
    console.out << "    no connection is open\n";
  } else if (!status.oldest && !peer.moving) {
    console.out << "    network idle: no request is open\n";
  }
}

void printForwarded(const Console& console, const std::vector<ForwardedRow>& forwarded) {
  std::vector<std::vector<std::string>> rows;
  for (const auto& [total, rate] : forwarded)
    rows.push_back({total.from + " -> " + total.to, countOf(total.connections, "connection", "connections"),
                    byteRateText(rate), format("%" PRIu64 " MiB of buffers", total.bufferBytes >> 20)});
  if (!rows.empty()) console.out << "  forwards for others\n";
  console.printTable(rows, "    ");
}

void printProcess(const Console& console, const ProcessFrame& frame) {
  const ProcessStatus& process = frame.process;
  const std::string title =
      process.pid != 0 ? format("%s (pid %d)", process.name.empty() ? "process" : process.name.c_str(), process.pid)
                       : "process " + process.id;
  console.out << '\n' << console.paint(Colour::kBold, title) << '\n';
  if (!process.status) {
    console.out << "  " << console.paint(Colour::kBad, process.problem) << '\n';
    return;
  }
  if (const std::vector<std::string> halves = halvesNotWatched(process); !halves.empty())
    console.out << "  "
                << console.paint(Colour::kAdvice, "packet loss is not watched on " + join(halves, " and ") +
                                                      ", because this process cannot see the counters, as in some "
                                                      "containers. Run spark-net top or doctor on the host")
                << '\n';
  if (frame.peers.empty()) console.out << "  no peer yet\n";
  for (const PeerFrame& peer : frame.peers) printPeer(console, peer);
  printForwarded(console, frame.forwarded);

  const std::vector<StateChange>& changes = process.status->changes;
  std::vector<std::vector<std::string>> rows;
  for (size_t i = changes.size() - std::min(changes.size(), kChangesShown); i < changes.size(); i++)
    rows.push_back({ageText(changes[i].ago) + " ago", changes[i].line});
  if (!rows.empty()) console.out << "  last changes\n";
  console.printTable(rows, "    ");
}

void printHost(const Console& console, const Frame& frame) {
  if (frame.processes.empty()) {
    console.out << "No process on " << printable(frame.host) << " has a connection through the plugin.\n"
                << "For a container without --network host, run this inside it. `spark-net doctor` says what keeps "
                   "NCCL from using the plugin.\n";
    return;
  }
  console.out << printable(frame.host) << ": " << countOf(frame.processes.size(), "process", "processes") << '\n';
  const auto counted = [](uint64_t total, uint64_t gain) { return format("%" PRIu64 " (+%" PRIu64 ")", total, gain); };
  std::vector<std::vector<std::string>> rows{{"half", "sent", "received", "retransmissions", "congestion events"}};
  for (const HalfFrame& half : frame.halves) {
    const std::optional<HalfCounters>& total = half.now.counters;
    rows.push_back({printable(half.now.name), byteRateText(half.rate.sent), byteRateText(half.rate.received),
                    console.paint(half.gain.lossEvents > 0 ? Colour::kAdvice : Colour::kPlain,
                                  total ? counted(total->lossEvents, half.gain.lossEvents) : "hidden"),
                    total ? counted(total->congestionEvents, half.gain.congestionEvents) : "hidden"});
  }
  if (!frame.halves.empty()) console.printTable(rows, "  ");
  for (const ProcessFrame& process : frame.processes) printProcess(console, process);
}

}  // namespace

std::string byteRateText(double rate) {
  for (const char* unit : {"B/s", "kB/s", "MB/s"}) {
    if (rate < 999.5) return format("%.3g %s", rate < 1 ? 0 : rate, unit);
    rate /= 1000;
  }
  return format("%.3g GB/s", rate);
}

std::string ageText(Duration age) {
  const int64_t seconds = age / 1s;
  if (seconds < 120) return format("%" PRId64 " s", seconds);
  return seconds < 7200 ? format("%" PRId64 " min", seconds / 60) : format("%" PRId64 " h", seconds / 3600);
}

void printFrame(const Console& console, const Frame& frame) {
  std::ostringstream text;
  printHost({.out = text, .err = console.err, .colour = console.colour}, frame);
  console.out << wrapped(text.str());
}

}  // namespace spark::inline tools
