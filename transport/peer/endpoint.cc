#include "transport/peer/endpoint.h"

#include "topology/warning_line.h"

#include <algorithm>
#include <new>
#include <utility>

namespace spark::inline peer {
namespace {

using Closing = ClosingProtocol;

constexpr Duration kLongestLinger = 2s;
// Moving every connection to a path that has returned takes less.
constexpr Duration kLagAfter = 5s;

}  // namespace

Endpoint::Endpoint(PeerParts& peer, PathSet& paths, EndpointId id, Purpose purpose)
    : peer_(peer),
      context_(peer.context),
      paths_(paths),
      id_(id),
      purpose_(purpose),
      connection_(id.direction, peer.alarm, sending() ? peer.localName() : peer.host.name,
                  sending() ? peer.host.name : peer.localName()) {
  putOnAgenda();
  peer_.endpointsIn[trafficClass()]++;
}

Endpoint::~Endpoint() {
  if (--peer_.endpointsIn[trafficClass()] == 0) peer_.endpointsIn.erase(trafficClass());
}

void Endpoint::noteRoutesChanged() {
  railsToBeHad_.reset();
  wayToBeHad_.reset();
  putOnAgenda();
}

void Endpoint::serve(Attention attention) {
  if (!ending_ && (attention.tick || attention.alarm)) takeSample(attention.alarm);
  if (!ending_ && purpose_ != Purpose::kCallers && paths_.all().empty())
    end(ending::hopLost(peer_.localName(), peer_.host.name));
  if (!ending_ && paths_.verdict() == Verdict::kUnreachable) serveWithoutPath();
  if (!ending_ && advance()) putOnAgenda();
  if (closing_.draining() && rails_.drain()) run(Closing::Event::kDrained);
  if (closing_.draining()) putOnAgenda();
  if (closing_.state() == Closing::State::kLingering &&
      (!peer_.link.hadSocket() || context_.loop.now() >= lingerUntil_))
    run(Closing::Event::kLingerOver);
}

void Endpoint::takeSample(bool evenIfIdle) {
  Connection::Sample sample = connection_.sample(evenIfIdle);
  // A hop's receives stay open while nothing is sent. Its sender is the one that waits.
  if (purpose_ != Purpose::kCallers && !sending()) sample.waiting.reset();
  if (sample.failure) return end(*sample.failure);
  if (sample.waiting && !(waiting_ && waiting_->message == sample.waiting->message))
    waitingSince_ = context_.loop.now();
  waiting_ = sample.waiting;
  rails_.informPaths(sample);

  if (std::exchange(delivered_, sample.delivered) != sample.delivered) lastDelivery_ = context_.loop.now();
  const bool progress = std::exchange(messages_, sample.messages) != sample.messages;
  if (progress) {
    noteProgress();
    noteTraffic();
  } else if (waiting_) {
    noteWaiting();
  }
  if (rails_.route().kind == Route::Kind::kTcp) account(rails_.takeCarried());
  if (sample.fault) setFault(*sample.fault);
  watchForLag();
  watchForStall(progress);
}

void Endpoint::watchForLag() {
  if (!railsToBeHad_) railsToBeHad_ = paths_.route(0).paths.size();
  const bool lags = rails_.route().paths.size() < *railsToBeHad_ || (!unused() && onTcpBesideWay());
  if (rails_.epoch() == 0 || !lags) return laggingSince_.reset();
  if (!laggingSince_) laggingSince_ = context_.loop.now();
}

bool Endpoint::onTcpBesideWay() {
  if (rails_.route().kind != Route::Kind::kTcp) return false;
  if (!wayToBeHad_) wayToBeHad_ = !peer_.way(trafficClass(), 0).empty();
  return *wayToBeHad_;
}

Lag Endpoint::lag() const {
  if (ending_ || !laggingSince_ || (context_.loop.now() - *laggingSince_ < kLagAfter && !avoidsRelays()))
    return Lag::kNone;
  if (rails_.route().kind == Route::Kind::kRelay) return Lag::kRelayed;
  return rails_.route().kind == Route::Kind::kTcp ? Lag::kOnTcp : Lag::kOnOneHalf;
}

// A peer that can be reached only by loopback shares this machine, whatever its NCCL_HOSTID.
void Endpoint::noteTraffic() {
  const auto routable = [](const Contact& contact) { return !contact.address.isLoopback(); };
  if (!peer_.sameHost() && std::ranges::any_of(peer_.host.contacts, routable))
    context_.trafficBetweenHostsAt = context_.loop.now();
}

void Endpoint::setFault(const RailFault& fault) {
  if (fault_) return;
  fault_ = fault;
  // If the fault is the path's, its own QP will show that soonest.
  if (fault.rail < rails_.route().paths.size()) rails_.route().paths[fault.rail]->askForProof();
  noteFault(fault);
}

void Endpoint::watchForStall(bool progress) {
  using Condition = StallWatch::Condition;
  const bool demand = waiting_ || !ready();
  if (demand || progress || !(sound() || rails_.state() == ActiveRails::State::kParked)) context_.loop.stayAlert();
  if (demand && !sound()) peer_.link.ping();
  Condition condition = demand && peer_.liveness != Liveness::kSlow ? Condition::kStalled : Condition::kExcused;
  if (sound() && !(demand && cutOff())) condition = Condition::kSound;
  if (progress) condition = Condition::kMoving;

  const Duration stalledFor = stall_.note(condition, context_.loop.now());
  if (condition != Condition::kStalled || stalledFor <= context_.settings.recoveryTimeout) return;
  const bool mayBeBuilding = rails_.epoch() == 0 || (peer_.link.hasSocket() && paths_.route(0).exists());
  const Duration limit = mayBeBuilding ? context_.timeToBuild() : context_.settings.recoveryTimeout;
  if (stalledFor <= limit) return;
  if (const std::optional<Warning> shortage = peer_.reporter.shortage())
    return end(ending::lacking(peer_.localName(), peer_.host.name, *shortage));
  const Ending why = ending::stalled(peer_.localName(), peer_.host.name, limit, peer_.liveness, paths_.verdict());
  end(needsRelay() ? withShortageOfRelay(why.failure) : why.failure);
}

// No relay leads to a peer that answers on none of its addresses.
bool Endpoint::needsRelay() const {
  if (peer_.liveness != Liveness::kUp) return false;
  return paths_.verdict() == Verdict::kRelayed || (peer_.mayBeRelayed() && peer_.relays.mayHaveMiddle());
}

// A shortage can end a link of the relay for good, and an idle connection finds that out only much later.
Failure Endpoint::withShortageOfRelay(const Failure& failure) const {
  const Time now = context_.loop.now();
  const std::optional<Warning> shortage =
      context_.shortageInJob.warning(now, now - lastDelivery_ + RecentShortage::kRememberedFor);
  return shortage ? ending::perhapsLacking(failure, *shortage) : failure;
}

// Where NCCL connects every algorithm at start-up, it also joins hosts of a ring that may never exchange a byte.
// Elsewhere a connection is about to be used, and an error from `connect` reaches the application soonest.
void Endpoint::serveWithoutPath() {
  const bool mayStayUnused = context_.settings.ncclConnectsAtStart() && mayBeRing(context_.local.summary(), peer_.host);
  if (mayStayUnused && !waiting_) return rails_.park();
  const Failure why(Failure::Kind::kSystem, parseWarning(paths_.whyUnreachable(), Cause::kNoPath));
  end(why.warning().cause == Cause::kNoPath && peer_.mayBeRelayed() ? withShortageOfRelay(why) : why);
}

void Endpoint::activate(Epoch epoch, RailSetup& setup) {
  // A fault that took a path with it has been reported as that path's.
  // So has a relay's, by the hosts of the hop.
  if (fault_ && setup.route().kind != Route::Kind::kRelay && setup.route().sameAs(rails_.route()))
    peer_.reporter.note(incident::RailsRebuilt{fault_->evidence});
  account(rails_.takeCarried());
  if (rails_.epoch() != 0) peer_.ledger.recoveries++;
  fault_.reset();
  const size_t reopened = rails_.replace(epoch, setup.route(), setup.takeRails());
  if (sending()) peer_.ledger.resent += reopened;
  // The hop of records must take them while the caller is idle, or a middle host would keep trying.
  if (rails_.route().kind == Route::Kind::kRelay) connection_.arm();
  // An endpoint of another peer may be waiting for this hop.
  if (purpose_ != Purpose::kCallers) context_.loop.repeatWithin(0s);
}

void Endpoint::account(const ActiveRails::Counts& bytes) {
  const Route& route = rails_.route();
  const auto add = [&](HalfKey half, uint64_t count) {
    Carried& carried = peer_.ledger.on(half);
    (sending() ? carried.sent : carried.received) += count;
  };
  for (size_t rail = 0; rail < route.paths.size(); rail++) add(route.paths[rail]->candidate().local.half, bytes[rail]);
  if (route.kind == Route::Kind::kRelay) add(kByRelay, bytes[0]);
  if (route.kind != Route::Kind::kTcp) return;
  add(kByTcp, bytes[0]);
  const std::optional<Contact>& used = peer_.tcpContacts.lastUsed();
  if (bytes[0] > 0 && used && !onTcpBesideWay()) peer_.reporter.noteTcpPayload(*used, paths_.verdict());
}

void Endpoint::describe(PeerStatus& status) {
  account(rails_.takeCarried());
  if (purpose_ != Purpose::kCallers) return;
  if (ending_) {
    const bool harmless = holder_ == Holder::kNobody || (ending_->cause == Ending::Cause::kClosedByPeer && !waiting_);
    if (!harmless && status.failure.empty()) status.failure = lineOf(ending_->failure.warning());
    return;
  }
  status.connections++;
  status.onTcp = status.onTcp || (sound() && rails_.route().kind == Route::Kind::kTcp);
  if (const std::string way = peer_.relays.describe(rails_.route().via);
      !way.empty() && std::ranges::count(status.relays, way) == 0)
    status.relays.push_back(way);
  if (!waiting_) return;
  OpenRequest request = *waiting_;
  request.age = context_.loop.now() - waitingSince_;
  if (!sound()) request.awaits = OpenRequest::Awaits::kRails;
  if (!status.oldest || request.age > status.oldest->age) status.oldest = request;
}

void Endpoint::end(const Ending& ending) {
  if (!ending_) ending_ = ending;
  run(Closing::Event::kEndedHere);
}

void Endpoint::endAfterPeer(const Ending& ending) {
  if (!ending_) ending_ = ending;
  run(Closing::Event::kEndedByPeer);
}

void Endpoint::run(Closing::Event event) {
  const Closing::State before = closing_.state();
  performClosing(closing_.on(event));
  if (closing_.state() == before) return;
  context_.loop.repeatWithin(0s);
  putOnAgenda();
}

// For a caller that is about to reuse the buffers, so nothing that needs memory may come before they are safe.
void Endpoint::endAtOnce(const Ending& ending) {
  if (!ending_) ending_ = ending;
  performClosing(closing_.on(Closing::Event::kEndedHere));
  performClosing(closing_.on(Closing::Event::kDrained));
  context_.loop.repeatWithin(0s);
  putOnAgenda();
}

void Endpoint::performClosing(Closing::Action action) {
  switch (action) {
    case Closing::Action::kNothing: break;
    case Closing::Action::kFence:
      rails_.fence();
      stop();
      break;
    case Closing::Action::kFinishAndExplain:
      finish(ending_ && ending_->cause == Ending::Cause::kFailed ? std::optional(ending_->failure) : std::nullopt);
      break;
    case Closing::Action::kFinish: finish(std::nullopt); break;
  }
}

// What makes the buffers safe comes first, and needs no memory.
void Endpoint::finish(const std::optional<Failure>& explanation) {
  try {
    rails_.drain();
  } catch (const std::bad_alloc&) {
    rails_.halt();  // it was putting a flushed completion into words
  }
  const ActiveRails::Counts lastCarried = rails_.takeCarried();
  // The buffers of open requests go back to the caller now, and another connection may keep them registered.
  if (connection_.hasOpenRequest()) rails_.halt();
  if (ending_) connection_.fail(ending_->failure);
  lingerUntil_ = context_.loop.now() + kLongestLinger;
  sayClosed(explanation ? std::optional(lineOf(explanation->warning())) : std::nullopt);
  account(lastCarried);
}

std::vector<Registration*> Endpoint::close() {
  holder_ = Holder::kNobody;
  const std::optional<Failure> refusal = connection_.failure();
  endAtOnce(refusal ? *refusal : peer_.closedHere);
  std::vector<Registration*> left;
  for (const auto& [registration, count] : std::exchange(registrations_, {}))
    left.insert(left.end(), count, registration);
  return left;
}

bool Endpoint::detach(Registration* registration) {
  const auto found = registrations_.find(registration);
  if (found == registrations_.end()) return false;
  if (--found->second > 0) return true;
  registrations_.erase(found);
  if (connection_.uses(registration)) endAtOnce(peer_.aborted);
  return true;
}

}  // namespace spark::inline peer
