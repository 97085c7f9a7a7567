// The plugin in another process: the control link to it, the paths to it, and our ends of the connections with it.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "topology/warning_line.h"
#include "transport/peer/receive_endpoint.h"
#include "transport/peer/routing.h"
#include "transport/peer/send_endpoint.h"

namespace spark::inline peer {

class Peer {
 public:
  static constexpr size_t kMaxConnections = 4096;  // each way
  // It is long, because a rank may be stopped for minutes.
  static constexpr Duration kLongestWaitForFirstWord = 30min;

  // Hands a new receiving end to its listener; false if that is closed or full.
  using Acceptor = std::function<bool(ListenerId, ReceiveEndpoint&)>;

  Peer(Context& context, Relays& relays, ProcessId localId, ProcessId remoteId, Acceptor acceptor);

  void learn(const Identity& identity, const std::string& name, const std::vector<Address>& addresses);
  void adopt(const Claim& claim, std::unique_ptr<Socket> socket);
  // The endpoint lives until it is closed. Throws Failure.
  SendEndpoint& open(const Handle& handle, const ConnectOptions& options);
  // Throws std::bad_alloc, and has then ended.
  void serve(const LocalHost::Changes& changes, bool tick);
  void sayGoodbye();
  // For an engine that is ending: their rails may hold hops of other peers.
  void dropCallersEndpoints();

  // For the relay layer.

  // The endpoint lives until it is closed. Throws Failure.
  SendEndpoint& openHop(TrafficClass trafficClass, const Pipe& pipe);
  // Keeps the control link up and looks for paths in that class, even with no connection.
  void keepFor(TrafficClass trafficClass);
  bool hasPathIn(TrafficClass trafficClass) const;
  void noteWaysChanged(TrafficClass trafficClass) { routing_.noteWaysChanged(trafficClass); }
  ControlLink& link() { return parts_.link; }
  Liveness liveness() const { return parts_.liveness; }
  bool greeted() const { return stage_ == Stage::kGreeted; }
  bool ended() const { return ending_.has_value(); }
  bool everConnected() const { return nextConnection_ > 1 || everReceived_; }

  PeerStatus status();
  bool forgettable() const;
  // It has fewer paths than it has had, or none.
  bool wantsPaths() const { return hasEndpoints() && !ending_ && routing_.lacksPaths(); }

 private:
  enum class Stage {
    kAwaitingHello,
    kGreeted,
    kEnded,
    kBanned,  // it was ended from here, and may still call
  };

  void handle(const Hello& hello);
  void handle(const Ping& /*answered by the link*/) {}
  void handle(const Goodbye& goodbye);
  void handle(const Notice& notice) { context_.sayOnce(parseWarning(notice.line, Cause::kPeerFailed), notice.serious); }
  void handle(const Shortage& shortage) {
    parts_.reporter.notePeerShortage(parseWarning(shortage.text, Cause::kOutOfResources));
  }
  void handle(const Open& open);
  void handle(const OpenHop& open);
  void handle(const Advert& advert) { parts_.relays.handle(parts_.link.remote().id, advert); }
  template <class Body>
  void handle(const Body& body);

  PathSet& pathsToOpenIn(TrafficClass trafficClass);
  bool needsLink() const { return hasEndpoints() || !parts_.keptForRelays.empty(); }
  SendEndpoint& addSender(PathSet& paths, ConnectionId id, const Message& opening, SendEndpoint::Plan plan);
  ReceiveEndpoint& addReceiver(ConnectionId id, TrafficClass trafficClass, Endpoint::Purpose purpose);
  void serveStages(const LocalHost::Changes& changes, Attention attention);
  void noteChanges(const LocalHost::Changes& changes);
  void serveLink();
  void judgeLink();
  void serveEndpoints(Attention attention);
  void serveReport(bool tick);
  std::optional<Contact> workingTcp() const;
  Reporter::Audience audience() const;
  void sayHello();
  void end(Stage stage, const Ending& ending);
  void endForLackOfMemory();
  bool hasEndpoints() const { return !senders_.empty() || !receivers_.empty(); }
  template <class Visit>
  void forEachEndpoint(Visit visit);

  Context& context_;
  Acceptor acceptor_;
  PeerParts parts_;
  Routing routing_;
  std::map<ConnectionId, SendEndpoint> senders_;
  std::map<ConnectionId, ReceiveEndpoint> receivers_;
  ConnectionId nextConnection_ = 1;
  bool everReceived_ = false;
  std::array<size_t, 2> hopTurns_{};  // by lane

  Stage stage_ = Stage::kAwaitingHello;
  std::optional<Ending> ending_;  // why nothing more will be heard from it
  HostSummary toldOfUs_;
  const Time created_;
  Time lastReachable_;
  bool linkLost_ = false;  // as last reported
  Lag lag_ = Lag::kNone;   // as of the last tick
  Time nextShortageNotice_{};
};

}  // namespace spark::inline peer
