#include "transport/peer/send_endpoint.h"

#include <algorithm>
#include <utility>

#include "transport/peer/rdma_setup.h"
#include "transport/peer/tcp_setup.h"

namespace spark::inline peer {
namespace {

constexpr Duration kRetryGap = 100ms;
constexpr Duration kLastResortRetryGap = 1s;
// Once may be packet loss.
constexpr int kUnansweredToSuspect = 2;

}  // namespace

void SendEndpoint::noteRoutesChanged() {
  wanted_.reset();
  Endpoint::noteRoutesChanged();
}

const Route& SendEndpoint::wanted() {
  if (!wanted_) wanted_ = choose();
  return *wanted_;
}

Route SendEndpoint::choose() const {
  const Paths avoided = avoidance_.avoided();
  // Rails that work are better than whatever is left when new ones cannot be built.
  if (!avoided.empty() && sound() && rails_.route().kind == Route::Kind::kRdma) return rails_.route();
  Route direct = paths_.route(plan_.preferredHalf, avoided);
  if (direct.kind == Route::Kind::kRdma || paths_.verdict() == Verdict::kSearching) return direct;
  if (purpose_ != Purpose::kCallers) return paths_.routeOnPaths(plan_.preferredHalf);

  Via via = peer_.way(trafficClass(), plan_.turn, relayAvoidance_.avoided());
  if (via.empty() && !direct.exists()) via = peer_.way(trafficClass(), plan_.turn);
  if (!via.empty()) return {.kind = Route::Kind::kRelay, .via = std::move(via)};
  return peer_.mayBeRelayed() && peer_.relays.justBegan(trafficClass()) ? Route{} : direct;
}

void SendEndpoint::noteProgress() {
  avoidance_.noteSuccess(rails_.route(), Phase::kInUse);
  relayAvoidance_.noteProgress(rails_.route().via);
}

// NCCL may never use what it connects at start-up, and a relay would cost the middle hosts memory.
bool SendEndpoint::dormant() {
  return context_.settings.ncclConnectsAtStart() && paths_.verdict() == Verdict::kRelayed && unused() && !faulted() &&
         wanted().kind == Route::Kind::kRelay;
}

bool SendEndpoint::needsRails() {
  return wanted().exists() && (faulted() || !rails_.route().sameAs(wanted())) && !dormant();
}

bool SendEndpoint::mayBuild() {
  // A socket must not overtake the message that names its connection.
  const bool introduced = wanted().kind != Route::Kind::kTcp || peer_.link.answered(plan_.openMessage);
  return introduced && peer_.link.hasSocket() && context_.loop.reachedOrWakeAt(retryAt_);
}

bool SendEndpoint::advance() {
  if (avoidance_.expire(context_.loop.now())) wanted_.reset();
  if (relayAvoidance_.expire(context_.loop.now())) wanted_.reset();
  if (dormant()) rails_.park();
  if (setup_ && !setup_->route().sameAs(wanted())) perform(protocol_.on(Event::kAbandoned));
  if (protocol_.state() == State::kIdle && needsRails() && mayBuild()) {
    try {
      perform(protocol_.on(Event::kRailsWanted));
    } catch (const Failure& vanished) {
      context_.noteIfShortage(vanished);
      if (wanted().kind == Route::Kind::kRelay)
        countFault(Route(wanted()), Phase::kSetUp, {.evidence = vanished.what()});
      retryAt_ = context_.loop.now() + kRetryGap;
      perform(protocol_.on(Event::kAbandoned));
    }
  }
  const auto settingUp = [&] { return protocol_.state() == State::kBuilding || protocol_.state() == State::kOnTrial; };
  if (settingUp() || protocol_.state() == State::kOffered) advanceSetup();
  if (protocol_.state() != State::kIdle || !needsRails()) return settingUp();
  if (mayBuild()) context_.loop.repeatWithin(0s);
  return true;
}

void SendEndpoint::advanceSetup() {
  RailSetup::Progress progress = RailSetup::Working{};
  if (protocol_.state() != State::kOffered) {
    progress = setup_->advance();
  } else if (std::optional<RailFault> fault = setup_->watch()) {
    progress = std::move(*fault);
  }
  if (std::holds_alternative<RailSetup::Done>(progress)) return perform(protocol_.on(Event::kSetupDone));
  if (const auto* fault = std::get_if<RailFault>(&progress)) {
    noteSetupFault(*fault);
    perform(protocol_.on(Event::kAbandoned));
  }
}

// The two actions that take the contents of a message are run where that is handled.
void SendEndpoint::perform(Action action) {
  const ConnectionId id = id_.connection;
  switch (action) {
    case Action::kNothing:
    case Action::kStartTrial:
    case Action::kResume: return;
    case Action::kBuild: return build();
    case Action::kOffer: {
      Offer offer{id, protocol_.epoch()};
      setup_->describe(offer);
      peer_.link.send(offer);
      return;
    }
    case Action::kSwitch:
      rails_.fence();
      peer_.link.send(Switch{id, protocol_.epoch()});
      return;
    case Action::kCancel: peer_.link.send(Cancel{id, protocol_.epoch()}); [[fallthrough]];
    case Action::kDiscard: return setup_.reset();
    case Action::kReject: return requireWellFormed(false, "a receiver's message out of turn");
  }
}

void SendEndpoint::build() {
  Route route = wanted();
  if (route.kind == Route::Kind::kTcp) {
    setup_ = std::make_unique<TcpSenderSetup>(context_, peer_.tcpContacts, peer_.link.remote(),
                                              Claim{peer_.link.localId(), id_.connection, protocol_.epoch()});
    return;
  }
  if (route.kind == Route::Kind::kRelay) {
    setup_ = peer_.relays.setUpSender(
        {peer_.link.remote().id, trafficClass(), id_.connection, protocol_.epoch(), route.via});
    return;
  }
  // Every route is in the order of the PCIe links, so a connection returns to its link after a recovery.
  std::swap(route.paths[0], route.paths[plan_.turn % route.paths.size()]);
  Striping striping = peer_.balances.striping(route);
  if (plan_.stripeThreshold != 0 && context_.settings.stripeThreshold == 0 && route.paths.size() > 1)
    striping.threshold = plan_.stripeThreshold;
  setup_ = std::make_unique<RdmaSenderSetup>(context_, route, std::move(striping));
}

void SendEndpoint::handle(const Answer& answer) {
  const Action action = protocol_.on(Event::kAnswer, answer.epoch);
  if (action == Action::kStartTrial) setup_->startTrial(answer);
  perform(action);
  putOnAgenda();
}

void SendEndpoint::handle(const Declined& declined) {
  const Action action = protocol_.on(Event::kDeclined, declined.epoch);
  if (action == Action::kDiscard) noteSetupFault(atPeer(declined.fault));
  perform(action);
  putOnAgenda();
}

void SendEndpoint::handle(const Resume& resume) {
  const Action action = protocol_.on(Event::kResume, resume.epoch);
  if (action == Action::kResume) takeAccount(resume.delivered);
  perform(action);
  putOnAgenda();
}

void SendEndpoint::takeAccount(const Delivered& delivered) {
  try {
    connection_.complete(delivered);
    connection_.reopenUndelivered(delivered);
  } catch (const Failure& lost) {
    // Nothing more may be reported done, not even what the old rails acknowledged.
    connection_.fail(lost);
    return end(lost);
  }
  // Rails that fail as soon as they are built must not be rebuilt without a pause.
  if (faulted()) retryAt_ = context_.loop.now() + kRetryGap;
  activate(protocol_.epoch(), *setup_);
  avoidance_.noteSuccess(rails_.route(), Phase::kSetUp);
  setup_.reset();
}

void SendEndpoint::handle(const Broken& broken) {
  if (!ending() && broken.epoch == rails_.epoch()) setFault(atPeer(broken.fault));
}

void SendEndpoint::handle(const ReceiverClosed& closed) {
  endAfterPeer(ending::closedByPeer(peer_.host.name, closed.failure));
  rails_.drain();
  // The receiver's acknowledgements may have gone with its QPs.
  connection_.complete(closed.delivered);
}

RailFault SendEndpoint::atPeer(RailFault fault) const {
  fault.evidence.insert(0, "on " + peer_.host.name + ", ");
  return fault;
}

void SendEndpoint::noteFault(const RailFault& fault) {
  countFault(rails_.route(), Phase::kInUse, fault);
  wanted_.reset();
  putOnAgenda();
}

void SendEndpoint::noteSetupFault(const RailFault& fault) {
  // With nothing else left, it tries even the paths that it would avoid.
  const Paths avoided = avoidance_.avoided();
  const bool lastResort =
      std::ranges::find_first_of(setup_->route().paths, avoided) != setup_->route().paths.end() ||
      std::ranges::find_first_of(setup_->route().via, relayAvoidance_.avoided()) != setup_->route().via.end();
  retryAt_ = context_.loop.now() + (lastResort ? kLastResortRetryGap : kRetryGap);
  countFault(setup_->route(), Phase::kSetUp, fault);
}

// The fault is this connection's own, so the path stays in use for the others.
void SendEndpoint::countFault(const Route& route, Phase phase, const RailFault& fault) {
  if (fault.cause == RailFault::Cause::kOutOfDate) return;
  if (route.kind == Route::Kind::kRelay)
    if (const std::optional<Duration> avoidFor = relayAvoidance_.noteFault(route.via, context_.loop.now())) {
      peer_.reporter.note(incident::RelayAvoided{peer_.relays.describe(route.via), fault.evidence, *avoidFor});
      wanted_.reset();
    }
  if (fault.rail >= route.paths.size()) return;
  const std::shared_ptr<Path>& path = route.paths[fault.rail];
  if (!path->alive()) return;
  const PathAvoidance::Judgement judgement = avoidance_.noteFault(path, phase, fault.cause, context_.loop.now());
  if (judgement.unansweredInARow == kUnansweredToSuspect) paths_.suspect(*path);
  if (!judgement.avoidFor) return;
  peer_.reporter.note(incident::PathAvoided{path->candidate().local.half, fault.evidence, *judgement.avoidFor});
  wanted_.reset();
}

void SendEndpoint::sayClosed(const std::optional<std::string>& failure) {
  peer_.link.send(SenderClosed{id_.connection, failure});
}

}  // namespace spark::inline peer
