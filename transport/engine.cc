#include "transport/engine.h"

#include <algorithm>
#include <functional>
#include <new>
#include <utility>

#include "spark/shortage.h"

namespace spark::inline engine {
namespace {

// A rank that cannot agree waits this long at most for the listener to hear so, since its process may then exit.
constexpr Duration kTimeToTellListener = 250ms;

}  // namespace

Engine::Engine(Platform platform, Settings settings, Agreement agreement, History& history)
    : context_(std::move(platform), std::move(settings), history),
      agreement_(agreement),
      tcpListener_(context_, std::bind_front(&Engine::admit, this)) {
  const std::function<uint64_t()>& random = context_.platform.random;
  context_.self = {.id = random() & ~kSelfBit, .token = {random(), random()}, .port = tcpListener_.port()};
  // So that an id from an earlier engine names nothing here.
  nextListener_ = (random() >> 3) + 1;
}

Engine::~Engine() {
  for (auto& [id, peer] : peers_) peer.dropCallersEndpoints();
  try {
    for (auto& [id, peer] : peers_) peer.sayGoodbye();
  } catch (const std::bad_alloc&) {
    return;  // the sockets close all the same
  }
}

ListenerId Engine::listen(Owner owner, HandleBytes& handle, Homes homes) {
  const HostSummary& host = context_.local.summary();
  const ListenerId id = nextListener_++ << 1 | (homes == Homes::kInTurn ? takeHomeTurn(owner) : 0);
  handle = encodeHandle({.agreement = agreement_,
                         .process = context_.self,
                         .listener = id,
                         .hostName = host.name,
                         .addresses = addressesOf(host.contacts)});
  listeners_[id] = {.owner = owner};
  return id;
}

// A collective runs in lockstep on a communicator's first few channels, so neighbouring channels need different PCIe
// links. NCCL names no channel, but it listens for a peer's channels in their order, whichever devices it gives them.
// Communicators start on different links, for collectives that use one channel.
size_t Engine::takeHomeTurn(Owner owner) {
  return homeTurns_.try_emplace(owner, homeTurns_.size()).first->second++ % 2;
}

Connection* Engine::connect(const HandleBytes& handle, const ConnectOptions& options) {
  context_.loop.readClock();
  const Handle contents = decode(handle);
  const AttemptKey key{contents.process.id, contents.listener};
  auto attempt = attempts_.find(key);
  if (attempt == attempts_.end()) attempt = attempts_.emplace(key, begin(contents, options)).first;
  SendEndpoint& endpoint = *attempt->second.endpoint;
  if (endpoint.ready()) {
    attempts_.erase(attempt);
    return handOut(endpoint);
  }
  const bool listenerTold = endpoint.link().allAnswered() || context_.loop.now() >= attempt->second.failAfter;
  if (!endpoint.ending() || !listenerTold) return nullptr;
  attempts_.erase(attempt);
  discard(endpoint);
  throw Failure(endpoint.ending()->failure);
}

// For the channels that a peer with a lower cap does not have, NCCL passes handles that nobody wrote.
Handle Engine::decode(const HandleBytes& handle) const {
  try {
    return decodeHandle(handle);
  } catch (const Failure& failure) {
    throw context_.history.disagreement.value_or(failure);
  }
}

Engine::Attempt Engine::begin(const Handle& handle, const ConnectOptions& options) {
  Peer* callee = peer(handle.process.id);
  if (callee == nullptr)
    throw Failure(Failure::Kind::kUsage,
                  Warning(Cause::kTooManyConnections, format("this process has more than %zu peers", kMaxPeers),
                          "use fewer ranks"));
  callee->learn(handle.process, handle.hostName, handle.addresses);
  Attempt attempt{.owner = options.owner, .endpoint = &callee->open(handle, options)};
  if (const std::optional<Warning> why = disagreement(context_.local.summary().name, agreement_, handle)) {
    attempt.endpoint->end(context_.history.disagreement.emplace(Failure::Kind::kUsage, *why));
    attempt.endpoint->serve({});
    attempt.failAfter = context_.loop.now() + kTimeToTellListener;
  }
  context_.loop.stayAlert();
  context_.platform.network.wake();
  return attempt;
}

Connection* Engine::accept(ListenerId listener) {
  context_.loop.readClock();
  const auto found = listeners_.find(listener);
  if (found == listeners_.end()) throw Failure(Failure::Kind::kUsage, "accept was called on a listener that is closed");
  auto& [owner, waitingSince, pending] = found->second;
  if (pending.empty()) {
    if (const std::optional<Failure> shortage = tcpListener_.lastingShortage()) throw Failure(*shortage);
    // NCCL calls accept only once the other rank has the handle.
    if (!waitingSince) waitingSince = context_.loop.now();
    if (context_.loop.now() - *waitingSince < Peer::kLongestWaitForFirstWord) return nullptr;
    throw Failure(Failure::Kind::kRemote,
                  Warning(Cause::kPeerSilent, "no peer has connected for " + inSeconds(Peer::kLongestWaitForFirstWord),
                          "look in the other ranks' logs, and check that every host has NCCL_NET_PLUGIN=spark"));
  }

  ReceiveEndpoint& endpoint = *pending.front();
  if (!endpoint.ready() && !endpoint.ending()) return nullptr;
  pending.pop_front();
  waitingSince.reset();
  if (endpoint.ready()) return handOut(endpoint);
  discard(endpoint);
  throw Failure(endpoint.ending()->failure);
}

Connection* Engine::handOut(Endpoint& endpoint) {
  connections_[&endpoint.connection()] = &endpoint;
  return &endpoint.connection();
}

void Engine::closeListener(ListenerId listener) {
  if (const auto entry = listeners_.extract(listener))
    for (ReceiveEndpoint* endpoint : entry.mapped().pending) discard(*endpoint);
}

std::vector<Registration*> Engine::close(const Connection* connection) {
  const auto entry = connections_.extract(connection);
  return entry ? discard(*entry.mapped()) : std::vector<Registration*>{};
}

void Engine::release(Owner owner) {
  homeTurns_.erase(owner);
  for (auto entry = listeners_.begin(); entry != listeners_.end();) {
    const auto& [id, listener] = *entry++;
    if (listener.owner == owner) closeListener(id);
  }
  std::erase_if(attempts_, [&](const auto& entry) {
    if (entry.second.owner != owner) return false;
    discard(*entry.second.endpoint);
    return true;
  });
}

// The endpoint itself lasts at least until the next pass.
std::vector<Registration*> Engine::discard(Endpoint& endpoint) {
  std::vector<Registration*> left = endpoint.close();
  flush(endpoint);
  return left;
}

void Engine::flush(Endpoint& endpoint) {
  endpoint.link().flush();
  context_.platform.network.wake();
}

Endpoint* Engine::find(const Connection* connection) const {
  const auto found = connections_.find(connection);
  return found == connections_.end() ? nullptr : found->second;
}

Peer* Engine::peer(ProcessId id) {
  if (peers_.size() >= kMaxPeers && !peers_.contains(id)) return nullptr;
  const auto acceptor = [this](ListenerId listener, ReceiveEndpoint& endpoint) {
    const auto found = listeners_.find(listener);
    if (found == listeners_.end() || found->second.pending.size() >= kMaxPendingPerListener) return false;
    found->second.pending.push_back(&endpoint);
    return true;
  };
  const ProcessId self = context_.self.id;
  return &peers_.try_emplace(id, context_, relays_, id == self ? self | kSelfBit : self, id, acceptor).first->second;
}

// So that one step which keeps running out of memory does not starve the others.
template <class Step>
bool Engine::runStep(Step step) {
  try {
    step();
    return true;
  } catch (const std::bad_alloc&) {
    if (!catchUpAt_) catchUpAt_ = context_.loop.now() + EventLoop::kTick;
    context_.loop.stayAlert();
    return false;
  }
}

// A step that ran out of memory may have dropped a scan, an advert or the wake-up of a relay.
void Engine::catchUp(LocalHost::Changes& changes) {
  catchUpAt_.reset();
  context_.local.scanSoon();
  relays_.advertiseAgain();
  changes.armedQueueWoke = true;
  context_.noteIfShortage(outOfMemory());
}

void Engine::admit(const Claim& claim, std::unique_ptr<Socket> socket) {
  if (Peer* caller = peer(claim.caller)) caller->adopt(claim, std::move(socket));
}

Duration Engine::serve() {
  EventLoop& loop = context_.loop;
  loop.begin();
  const bool tick = loop.takeTick();

  LocalHost::Changes changes;
  if (catchUpAt_ && loop.now() >= *catchUpAt_) runStep([&] { catchUp(changes); });
  runStep([&] {
    context_.local.serve(std::ranges::any_of(peers_, [](const auto& entry) { return entry.second.wantsPaths(); }),
                         changes);
    if (changes.scanFailure) context_.noteIfShortage(*changes.scanFailure);
  });
  runStep([&] { tcpListener_.serve(); });
  for (auto& entry : peers_)
    if (!runStep([&] { entry.second.serve(changes, tick); })) tcpListener_.noteOutOfMemory();
  runStep([&] { relays_.serve(changes.armedQueueWoke); });
  std::erase_if(peers_, [](const auto& entry) { return entry.second.forgettable(); });
  runStep([&] { counters_.serve(); });
  runStep([&] { wakeLatency_.serve(); });
  return loop.sleep();
}

Status Engine::status() {
  context_.loop.readClock();
  Status status{.host = context_.local.summary(), .lossNotWatched = counters_.unwatched()};
  for (auto& [id, peer] : peers_)
    if (peer.everConnected()) status.peers.push_back(peer.status());
  status.forwarded = relays_.forwarded();
  for (const auto& [when, line] : context_.lastLines) status.changes.push_back({context_.loop.now() - when, line});
  return status;
}

}  // namespace spark::inline engine
