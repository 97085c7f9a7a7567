// One process's listeners, peers and connections. It has no thread and no lock: its holder calls it from one thread at
// a time, and calls `serve` when woken or when the time that `serve` returned is up.
#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include "transport/control/tcp_listener.h"
#include "transport/counter_watch.h"
#include "transport/peer/peer.h"
#include "transport/relay/relay_layer.h"
#include "transport/wake_latency_watch.h"

namespace spark::inline engine {

class Engine {
 public:
  static constexpr size_t kMaxPeers = 1024;
  static constexpr size_t kMaxPendingPerListener = 64;

  // Throws Failure, as do the calls below.
  Engine(Platform platform, Settings settings, Agreement agreement, History& history);
  ~Engine();

  ListenerId listen(Owner owner, HandleBytes& handle, Homes homes = Homes::kInTurn);
  // Both return null until the connection is ready.
  Connection* connect(const HandleBytes& handle, const ConnectOptions& options);
  Connection* accept(ListenerId listener);

  void closeListener(ListenerId listener);
  // Returns the registrations that the caller left on it, which are still to be released.
  std::vector<Registration*> close(const Connection* connection);
  void release(Owner owner);

  // Null unless `connect` or `accept` returned it and it is not closed.
  Endpoint* find(const Connection* connection) const;
  const std::shared_ptr<Registry>& registry() const { return context_.local.registry(); }
  // Writes out what calls on an end have left to say.
  void flush(Endpoint& endpoint);

  Duration serve();
  Status status();
  bool unused() const { return listeners_.empty() && attempts_.empty() && connections_.empty(); }

 private:
  struct Listener {
    Owner owner = 0;
    std::optional<Time> waitingSince;
    std::deque<ReceiveEndpoint*> pending;
  };
  struct Attempt {
    Owner owner = 0;
    SendEndpoint* endpoint = nullptr;
    Time failAfter{};
  };
  using AttemptKey = std::pair<ProcessId, ListenerId>;

  size_t takeHomeTurn(Owner owner);
  Peer* peer(ProcessId id);
  Handle decode(const HandleBytes& handle) const;
  Attempt begin(const Handle& handle, const ConnectOptions& options);
  Connection* handOut(Endpoint& endpoint);
  std::vector<Registration*> discard(Endpoint& endpoint);
  // False if it ran out of memory.
  template <class Step>
  bool runStep(Step step);
  void catchUp(LocalHost::Changes& changes);
  void admit(const Claim& claim, std::unique_ptr<Socket> socket);

  Context context_;
  const Agreement agreement_;
  TcpListener tcpListener_;
  CounterWatch counters_{context_};
  WakeLatencyWatch wakeLatency_{context_};
  std::map<ProcessId, Peer> peers_;
  RelayLayer relays_{context_, peers_, [this](ProcessId id) { return peer(id); }};
  std::map<ListenerId, Listener> listeners_;
  std::map<Owner, size_t> homeTurns_;
  std::map<AttemptKey, Attempt> attempts_;
  std::unordered_map<const Connection*, Endpoint*> connections_;
  ListenerId nextListener_;
  std::optional<Time> catchUpAt_;  // set when a step runs out of memory
};

}  // namespace spark::inline engine
