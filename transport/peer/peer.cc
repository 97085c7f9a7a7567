#include "transport/peer/peer.h"

#include <algorithm>
#include <new>
#include <utility>

#include "spark/shortage.h"

namespace spark::inline peer {
namespace {

// A socket that is replaced sooner than this is not worth a line.
constexpr Duration kLinkLostAfter = 2s;
constexpr Duration kShortageNoticeGap = RecentShortage::kRememberedFor / 3;

template <class Body, class... Kinds>
constexpr bool kIsOneOf = (std::is_same_v<Body, Kinds> || ...);

template <class Endpoints>
void serveOne(Endpoints& endpoints, ConnectionId id, Attention attention) {
  const auto found = endpoints.find(id);
  if (found == endpoints.end()) return;
  found->second.serve(attention);
  if (found->second.finished()) endpoints.erase(found);
}

}  // namespace

template <class Visit>
void Peer::forEachEndpoint(Visit visit) {
  for (auto& [id, endpoint] : senders_) visit(endpoint);
  for (auto& [id, endpoint] : receivers_) visit(endpoint);
}

Peer::Peer(Context& context, Relays& relays, ProcessId localId, ProcessId remoteId, Acceptor acceptor)
    : context_(context),
      acceptor_(std::move(acceptor)),
      parts_(context, relays, localId, remoteId),
      routing_(parts_,
               [this](TrafficClass changed) {
                 forEachEndpoint([&](Endpoint& endpoint) {
                   if (endpoint.trafficClass() == changed) endpoint.noteRoutesChanged();
                 });
               }),
      created_(context.loop.now()),
      lastReachable_(created_) {
  sayHello();
}

void Peer::sayHello() {
  toldOfUs_ = context_.local.summary();
  parts_.link.send(Hello{context_.self.token, context_.self.port, toldOfUs_});
}

void Peer::learn(const Identity& identity, const std::string& name, const std::vector<Address>& addresses) {
  if (stage_ != Stage::kAwaitingHello) return;
  parts_.host.name = name;
  parts_.link.learn(identity.token, identity.port, addresses);
}

void Peer::adopt(const Claim& claim, std::unique_ptr<Socket> socket) {
  if (ending_) return;
  if (claim.epoch == 0) return parts_.link.adopt(std::move(socket));
  const auto found = receivers_.find(claim.connection);
  if (found != receivers_.end()) found->second.adopt(claim.epoch, std::move(socket));
}

PathSet& Peer::pathsToOpenIn(TrafficClass trafficClass) {
  if (ending_) throw Failure(ending_->failure);
  const auto tooMany = [&](size_t most, const char* what, const char* remedy) {
    return Failure(Failure::Kind::kUsage,
                   Warning(Cause::kTooManyConnections,
                           format("there are more than %zu %s to %s", most, what, parts_.host.name.c_str()),
                           format("use fewer %s", remedy)));
  };
  if (senders_.size() >= kMaxConnections) throw tooMany(kMaxConnections, "connections", "communicators or channels");
  PathSet* paths = routing_.pathsIn(trafficClass, Routing::kMaxTrafficClasses);
  if (paths == nullptr) throw tooMany(Routing::kMaxTrafficClasses, "traffic classes", "values of trafficClass");
  return *paths;
}

SendEndpoint& Peer::open(const Handle& handle, const ConnectOptions& options) {
  PathSet& paths = pathsToOpenIn(static_cast<TrafficClass>(std::clamp(options.trafficClass, 0, 255)));
  const ConnectionId id = nextConnection_++;
  return addSender(paths, id, Open{id, handle.listener, paths.trafficClass()},
                   {.preferredHalf = options.preferredHalf,
                    .turn = handle.homePath() + options.earlierToHandle,
                    .stripeThreshold = options.stripeThreshold});
}

SendEndpoint& Peer::openHop(TrafficClass trafficClass, const Pipe& pipe) {
  PathSet& paths = pathsToOpenIn(trafficClass);
  const ConnectionId id = nextConnection_++;
  SendEndpoint& hop =
      addSender(paths, id, OpenHop{id, trafficClass, pipe},
                {.purpose = Endpoint::Purpose::kHop, .turn = hopTurns_.at(static_cast<size_t>(pipe.lane))++});
  context_.loop.repeatWithin(0s);
  return hop;
}

// If memory runs out, neither host is left with half a connection.
SendEndpoint& Peer::addSender(PathSet& paths, ConnectionId id, const Message& opening, SendEndpoint::Plan plan) {
  plan.openMessage = parts_.link.nextNumber();
  std::map<ConnectionId, SendEndpoint> made;
  made.try_emplace(id, parts_, paths, id, plan);
  parts_.link.send(opening);
  return senders_.insert(made.extract(id)).position->second;
}

void Peer::keepFor(TrafficClass trafficClass) {
  if (parts_.keptForRelays.contains(trafficClass) ||
      routing_.pathsIn(trafficClass, Routing::kMaxTrafficClasses) == nullptr)
    return;
  parts_.keptForRelays.insert(trafficClass);
  context_.loop.repeatWithin(0s);
}

bool Peer::hasPathIn(TrafficClass trafficClass) const {
  const PathSet* paths = routing_.find(trafficClass);
  return !ending_ && paths != nullptr && paths->verdict() == Verdict::kRdma && !paths->all().empty();
}

void Peer::dropCallersEndpoints() {
  const auto callers = [](const auto& entry) { return entry.second.purpose() == Endpoint::Purpose::kCallers; };
  std::erase_if(senders_, callers);
  std::erase_if(receivers_, callers);
}

// A step that runs out of memory may be half done, so the peer cannot go on.
void Peer::serve(const LocalHost::Changes& changes, bool tick) {
  try {
    serveStages(changes, {.tick = tick, .alarm = parts_.alarm.take() || changes.queueFaulted});
  } catch (const std::bad_alloc&) {
    endForLackOfMemory();
    throw;  // for the engine to tell the other peers, whose relay this may have been
  }
}

void Peer::serveStages(const LocalHost::Changes& changes, Attention attention) {
  if (!ending_) noteChanges(changes);
  try {
    if (!ending_) serveLink();
  } catch (const Failure& failure) {
    end(Stage::kBanned, ending::protocolBroken(parts_.host.name, failure));
  }
  if (!ending_) judgeLink();
  if (stage_ == Stage::kGreeted) routing_.serve();
  serveEndpoints(attention);
  if (stage_ == Stage::kGreeted && attention.tick) {
    routing_.forEachPathSet([&](PathSet& paths) { paths.checkAnswers(parts_.liveness); });
    parts_.balances.check();
  }
  if (stage_ == Stage::kGreeted) serveReport(attention.tick);
  parts_.link.flush();
}

void Peer::noteChanges(const LocalHost::Changes& changes) {
  if (changes.snapshotChanged && toldOfUs_ != context_.local.summary()) sayHello();
  if (changes.snapshotChanged || !changes.lostHalves.empty())
    routing_.forEachPathSet([&](PathSet& paths) {
      for (const auto& [half, evidence] : changes.lostHalves) paths.noteHalfLost(half, evidence);
      if (changes.snapshotChanged) paths.noteHostChanged();
    });

  const Time now = context_.loop.now();
  if (now < nextShortageNotice_ || !parts_.link.hasSocket() || !needsLink()) return;
  if (const std::optional<Warning> lacking = context_.shortage.warning(now)) {
    parts_.link.send(Shortage{lineOf(*lacking)});
    nextShortageNotice_ = now + kShortageNoticeGap;
  }
}

void Peer::serveLink() {
  for (const Message& message : parts_.link.serve(needsLink())) {
    requireWellFormed(stage_ != Stage::kAwaitingHello || std::holds_alternative<Hello>(message), "no hello");
    if (!ending_) std::visit([this](const auto& body) { handle(body); }, message);
  }
}

void Peer::judgeLink() {
  ControlLink& link = parts_.link;
  const std::string& name = parts_.host.name;
  if (const int error = link.takePeerShortage())
    parts_.reporter.notePeerShortage(systemFailure("cannot accept a connection from a peer", error).warning());
  parts_.liveness = judgeLiveness(link.gatherEvidence(), routing_.evidence());
  if (parts_.liveness == Liveness::kGone) return end(Stage::kEnded, ending::peerGone(name));

  const std::optional<std::string> dialFailures = link.takeDialFailure();
  const Duration waited = context_.loop.now() - created_;
  if (link.hadSocket() || (!dialFailures && waited < kLongestWaitForFirstWord)) return;
  Ending why =
      dialFailures ? ending::neverReached(name, *dialFailures) : ending::neverAnswered(name, kLongestWaitForFirstWord);
  if (const auto lacking = parts_.reporter.shortage()) why = ending::lacking(parts_.localName(), name, *lacking);
  forEachEndpoint([&](Endpoint& endpoint) { endpoint.end(why); });
  if (!parts_.keptForRelays.empty()) end(Stage::kEnded, why);
}

void Peer::handle(const Hello& hello) {
  parts_.host = hello.host;
  parts_.link.learn(hello.token, hello.port, addressesOf(hello.host.contacts));
  stage_ = Stage::kGreeted;
  routing_.forEachPathSet([](PathSet& paths) { paths.noteHostChanged(); });
}

void Peer::handle(const Goodbye& goodbye) {
  const Ending why = ending::closedByPeer(parts_.host.name, goodbye.failure);
  const Warning& told = why.failure.warning();
  if (told.cause == Cause::kOutOfResources) context_.shortageInJob.note(told, context_.loop.now());
  end(Stage::kEnded, why);
}

ReceiveEndpoint& Peer::addReceiver(ConnectionId id, TrafficClass trafficClass, Endpoint::Purpose purpose) {
  // Each end keeps to the limits without knowing what the other has just opened or closed.
  PathSet* paths = routing_.pathsIn(trafficClass, 2 * Routing::kMaxTrafficClasses);
  requireWellFormed(paths != nullptr, "too many traffic classes");
  requireWellFormed(!receivers_.contains(id) && receivers_.size() < 2 * kMaxConnections, "connection id");
  everReceived_ = true;
  return receivers_.try_emplace(id, parts_, *paths, id, purpose).first->second;
}

void Peer::handle(const OpenHop& open) {
  const std::vector<ProcessId>& route = open.pipe.route;
  const std::array hop{parts_.link.remote().id, context_.self.id};
  requireWellFormed(std::search(route.begin(), route.end(), hop.begin(), hop.end()) != route.end(),
                    "a hop that is not on its pipe");
  const auto purpose = route.back() == context_.self.id ? Endpoint::Purpose::kHop : Endpoint::Purpose::kForwardedHop;
  parts_.relays.handle(open, addReceiver(open.connection, open.trafficClass, purpose));
}

void Peer::handle(const Open& open) {
  ReceiveEndpoint& endpoint = addReceiver(open.connection, open.trafficClass, Endpoint::Purpose::kCallers);
  if (acceptor_(open.listener, endpoint)) return;
  endpoint.end(ending::listenerClosed(parts_.localName()));
  endpoint.close();
}

// A message for an endpoint that is gone was on its way when that was closed.
template <class Body>
void Peer::handle(const Body& body) {
  if constexpr (kIsOneOf<Body, ProbeOffer, ProbeAnswer, PathEnded, PathSuspected, PathList>) {
    routing_.handle(body);
  } else if constexpr (kIsOneOf<Body, Offer, Cancel, Switch, SenderClosed>) {
    if (const auto found = receivers_.find(body.connection); found != receivers_.end()) found->second.handle(body);
  } else {
    if (const auto found = senders_.find(body.connection); found != senders_.end()) found->second.handle(body);
  }
}

void Peer::serveEndpoints(Attention attention) {
  const std::set<EndpointId> agenda = std::exchange(parts_.agenda, {});
  // Memory may have run out while the peer was being ended, and an endpoint left half way must not be served.
  if (!attention.tick && !attention.alarm && !ending_) {
    for (const auto& [direction, id] : agenda)
      direction == Connection::Direction::kSend ? serveOne(senders_, id, attention)
                                                : serveOne(receivers_, id, attention);
    return;
  }
  lag_ = Lag::kNone;
  forEachEndpoint([&](Endpoint& endpoint) {
    if (ending_) endpoint.endAfterPeer(*ending_);
    endpoint.serve(attention);
    lag_ = std::max(lag_, endpoint.lag());
  });
  std::erase_if(senders_, [](const auto& entry) { return entry.second.finished(); });
  std::erase_if(receivers_, [](const auto& entry) { return entry.second.finished(); });
}

void Peer::serveReport(bool tick) {
  const bool outOfReach = parts_.liveness == Liveness::kHungUp || parts_.liveness == Liveness::kUnreachable;
  if (!outOfReach) lastReachable_ = context_.loop.now();
  if (outOfReach && hasEndpoints()) context_.loop.stayAlert();
  const bool pathsChanged = routing_.takeStock();
  Reporter& reporter = parts_.reporter;
  // Describing the situation is most of what an idle pass would cost.
  const bool steady = reporter.settled() && !outOfReach && lag_ == Lag::kNone && !routing_.lacksPaths();
  if (!pathsChanged && (steady || !tick)) return;

  Situation situation{
      .classes = routing_.carriages(), .linkLost = context_.loop.now() - lastReachable_ >= kLinkLostAfter, .lag = lag_};
  if (situation.classes.empty()) return;
  if (situation.linkLost && !linkLost_) reporter.note(incident::LinkLost{});
  linkLost_ = situation.linkLost;
  if (situation.has(Route::Kind::kTcp)) situation.workingTcp = workingTcp();
  // The first line for a pair that starts on TCP waits until it can name the interface.
  if (!reporter.begun() && situation.classes[0].verdict == Verdict::kTcp && !situation.workingTcp) return;
  // A peer that has just hung up has probably exited, which is no fault of the network's.
  if (parts_.liveness != Liveness::kHungUp || situation.linkLost)
    reporter.serve(situation, hasEndpoints() ? audience() : Reporter::Audience::kDebugLog);
}

std::optional<Contact> Peer::workingTcp() const {
  const auto onTcp = [](const auto& entry) {
    return entry.second.rails().route().kind == Route::Kind::kTcp && entry.second.sound();
  };
  const auto ended = [](const auto& entry) { return entry.second.ending().has_value(); };
  const bool shown = std::ranges::any_of(senders_, onTcp) || std::ranges::any_of(receivers_, onTcp);
  const bool unneeded = std::ranges::all_of(senders_, ended) && std::ranges::all_of(receivers_, ended);
  return shown || unneeded ? parts_.tcpContacts.lastUsed() : std::nullopt;
}

Reporter::Audience Peer::audience() const {
  return parts_.sameHost() ? Reporter::Audience::kDebugLog : Reporter::Audience::kStderr;
}

void Peer::sayGoodbye() {
  if (ending_) return;
  parts_.reporter.finish(audience());
  parts_.link.send(Goodbye{});
  parts_.link.flush();
}

void Peer::end(Stage stage, const Ending& ending) {
  if (ending_) return;
  stage_ = stage;
  ending_ = ending;
  parts_.link.hangUp();
  forEachEndpoint([&](Endpoint& endpoint) { endpoint.endAfterPeer(ending); });
  parts_.reporter.finish(audience());
}

void Peer::endForLackOfMemory() {
  context_.loop.stayAlert();
  try {
    if (!ending_) parts_.link.send(Goodbye{lineOf(parts_.outOfMemory.failure.warning())});
    parts_.link.flush();
  } catch (const std::bad_alloc&) {
    parts_.link.hangUp();  // which is all that the peer will hear
  }
  end(Stage::kBanned, parts_.outOfMemory);
}

PeerStatus Peer::status() {
  PeerStatus status{.id = parts_.link.remote().id, .host = parts_.host, .linkUp = parts_.link.hasSocket()};
  forEachEndpoint([&](Endpoint& endpoint) { endpoint.describe(status); });
  status.carried = parts_.ledger.carried;
  status.recoveries = parts_.ledger.recoveries;
  status.resent = parts_.ledger.resent;
  routing_.describe(status);
  return status;
}

bool Peer::forgettable() const {
  return !hasEndpoints() &&
         (ending_ ? stage_ != Stage::kBanned : !parts_.link.hadSocket() && parts_.keptForRelays.empty());
}

}  // namespace spark::inline peer
