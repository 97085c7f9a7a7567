// A cluster's frame as text and as JSON.
#include <nlohmann/json.hpp>
#include <sstream>

#include "spark/text.h"
#include "tools/top/cluster_frame.h"
#include "topology/warning_line.h"
#include "topology/wording.h"

namespace spark::inline tools {
namespace {

constexpr size_t kLongestHostShown = 13;

std::string stateOf(const Console& console, const PeerFrame& peer) {
  const PeerStatus& status = peer.status;
  if (!status.failure.empty()) return console.paint(Colour::kBad, "failed");
  if (status.oldest && status.oldest->age >= 1s)
    return console.paint(Colour::kAdvice, "waiting " + ageText(status.oldest->age));
  if (peer.payloadOnTcp) return console.paint(Colour::kBad, "on TCP");
  if (peer.troubled()) return console.paint(Colour::kBad, status.linkUp ? "path lost" : "control link down");
  return !peer.moving ? "idle" : console.paint(Colour::kGood, status.relays.empty() ? "running" : "relayed");
}

void printPeers(const Console& console, const ClusterFrame& cluster) {
  std::vector<std::vector<std::string>> rows{{"HOST", "PID", "PEER", "SENT", "RECEIVED", "STATE"}};
  for (const ClusterFrame::Host& host : cluster.hosts) {
    const std::string name = bounded(host.frame.host, kLongestHostShown);
    if (host.frame.processes.empty()) rows.push_back({name, "-", "-", "-", "-", "no job"});
    for (const ProcessFrame& process : host.frame.processes) {
      const std::string pid = process.process.pid != 0 ? std::to_string(process.process.pid) : "?";
      if (process.peers.empty())
        rows.push_back({name, pid, "-", "-", "-",
                        process.process.status ? "no peer yet" : console.paint(Colour::kBad, "no answer")});
      for (const PeerFrame& peer : process.peers) {
        Throughput rate;
        for (const RailRow& rail : peer.rails) rate = {rate.sent + rail.rate.sent, rate.received + rail.rate.received};
        rows.push_back({name, pid, bounded(cluster.nameOf(peer.status), kLongestHostShown), byteRateText(rate.sent),
                        byteRateText(rate.received), stateOf(console, peer)});
      }
    }
  }
  console.printTable(rows);
}

std::string holdupText(const std::vector<Holdup>& holdups) {
  static constexpr std::array kWhy{
      "A process there does not answer, so it is probably stopped or under a debugger.",
      "No process there uses the plugin, so its rank has probably ended. See its log.",
      "Data sent to it is not arriving. Run spark-net top there, and spark-net doctor with these hosts.",
      "Its rank is not sending or receiving, so it has not reached this collective. See its log and its stack trace.",
      "It is not among the hosts that answered. Add it to this command."};
  if (holdups[0].reason == Holdup::Reason::kCircle)
    return "Every rank is waiting for another. They may have called different collectives, or a GPU may be stuck. "
           "Compare their logs.\n";
  std::string text;
  for (const Holdup& holdup : holdups)
    text += printable(format("The job is waiting for %s (%s, for %s). %s", holdup.host.c_str(),
                             ("seen by " + listSome(holdup.waiting, 4)).c_str(), ageText(holdup.longest).c_str(),
                             kWhy.at(static_cast<size_t>(holdup.reason)))) +
            "\n";
  return text;
}

}  // namespace

// The verdict comes first, since a large cluster does not fit on a screen.
void printFrame(const Console& console, const ClusterFrame& cluster) {
  std::ostringstream text;
  for (const Finding& absence : cluster.absences)
    text << console.paint(Colour::kBad, lineOf(absence.warning())) << "\n\n";
  if (const std::vector<Holdup> holdups = findHoldups(cluster); !holdups.empty()) text << holdupText(holdups) << '\n';
  printPeers({.out = text, .err = console.err, .colour = console.colour}, cluster);
  if (cluster.absences.empty() && !cluster.healthy())
    text << "\nFor details, run spark-net top on that host with no host names.\n";
  console.out << wrapped(text.str());
}

Json toJson(const ClusterFrame& cluster) {
  static constexpr std::array kReasons{"stopped", "gone", "network", "idle", "unseen", "circle"};
  Json document{{"healthy", cluster.healthy()},
                {"waiting_for", Json::array()},
                {"unreachable", Json::array()},
                {"hosts", Json::array()}};
  for (const Holdup& holdup : findHoldups(cluster))
    document["waiting_for"].push_back({{"host", holdup.host},
                                       {"reason", kReasons.at(static_cast<size_t>(holdup.reason))},
                                       {"waiting", holdup.waiting},
                                       {"seconds", std::chrono::duration<double>(holdup.longest).count()}});
  for (const Finding& absence : cluster.absences)
    document["unreachable"].push_back(
        {{"host", absence.subjects.at(0).host}, {"cause", absence.id()}, {"evidence", absence.evidence}});
  for (const ClusterFrame::Host& host : cluster.hosts) document["hosts"].push_back(toJson(host.frame));
  return document;
}

}  // namespace spark::inline tools
