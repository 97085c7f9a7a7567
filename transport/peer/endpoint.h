// The service thread's side of one end of a connection: what senders and receivers do alike.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "transport/paths/path_set.h"
#include "transport/peer/active_rails.h"
#include "transport/peer/closing_protocol.h"
#include "transport/peer/endings.h"
#include "transport/peer/peer_parts.h"
#include "transport/peer/rail_setup.h"
#include "transport/peer/stall_watch.h"

namespace spark::inline peer {

// What a pass of the service thread does beyond attending to messages and deadlines.
struct Attention {
  bool tick = false;   // look at each connection that is in use, and judge the paths
  bool alarm = false;  // some queue has failed, so look at idle connections too
};

class Endpoint {
 public:
  enum class Purpose : uint8_t {
    kCallers,
    kHop,           // of a pipe. It runs only on paths, and ends when there is none
    kForwardedHop,  // one that arrives at a middle host, which may be asleep
  };

  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  virtual ~Endpoint();

  ControlLink& link() const { return peer_.link; }
  Connection& connection() { return connection_; }
  const ActiveRails& rails() const { return rails_; }
  Purpose purpose() const { return purpose_; }
  TrafficClass trafficClass() const { return paths_.trafficClass(); }
  // It may be given to the caller.
  bool ready() const { return rails_.state() != ActiveRails::State::kAwaited; }
  // Its rails are in use, with no fault known.
  bool sound() const { return rails_.state() == ActiveRails::State::kLive && !fault_ && rails_.route().alive(); }
  const std::optional<Ending>& ending() const { return ending_; }
  // Nobody needs it any more, and its QP numbers may be reused.
  bool finished() const { return holder_ == Holder::kNobody && closing_.state() == ClosingProtocol::State::kClosed; }
  Lag lag() const;
  void describe(PeerStatus& status);

  void serve(Attention attention);
  virtual void noteRoutesChanged();
  // Fences the rails, fails what is still open after a last poll, and tells the peer.
  void end(const Ending& ending);
  // The same for a peer that has closed its end or is gone, whose side therefore needs no more fencing.
  void endAfterPeer(const Ending& ending);
  // The caller has let go of the connection. Returns the registrations that it left, each as often as it was made.
  std::vector<Registration*> close();

  void attach(Registration* registration) { registrations_[registration]++; }
  // False if it is not one of this connection's. Afterwards the connection never touches the buffer.
  bool detach(Registration* registration);

 protected:
  Endpoint(PeerParts& peer, PathSet& paths, EndpointId id, Purpose purpose);

  // Moves the next rails towards use. True if that needs the next pass too.
  virtual bool advance() = 0;
  // Of the rails in use, once.
  virtual void noteFault(const RailFault& fault) = 0;
  virtual void noteProgress() {}
  virtual void noteWaiting() {}
  // Its rails pass through a rank that no longer answers, and nothing can take their place.
  virtual bool cutOff() { return false; }
  virtual bool avoidsRelays() const { return false; }
  // Its caller has not yet asked anything of it.
  bool unused() const { return messages_ == 0 && !waiting_; }
  virtual void stop() = 0;
  virtual void sayClosed(const std::optional<std::string>& failure) = 0;

  void putOnAgenda() { peer_.agenda.insert(id_); }
  void setFault(const RailFault& fault);
  bool faulted() const { return fault_.has_value(); }
  void activate(Epoch epoch, RailSetup& setup);

  PeerParts& peer_;
  Context& context_;
  PathSet& paths_;
  const EndpointId id_;
  const Purpose purpose_;
  Connection connection_;
  ActiveRails rails_{context_, connection_};

 private:
  enum class Holder : uint8_t { kCaller, kNobody };

  bool sending() const { return id_.direction == Connection::Direction::kSend; }
  void takeSample(bool evenIfIdle);
  void noteTraffic();
  void watchForStall(bool progress);
  bool needsRelay() const;
  Failure withShortageOfRelay(const Failure& failure) const;
  void watchForLag();
  bool onTcpBesideWay();
  void endAtOnce(const Ending& ending);
  void serveWithoutPath();
  void account(const ActiveRails::Counts& bytes);
  void run(ClosingProtocol::Event event);
  void performClosing(ClosingProtocol::Action action);
  void finish(const std::optional<Failure>& explanation);

  std::optional<RailFault> fault_;  // of the rails in use
  uint64_t messages_ = 0;           // as last sampled, like the next two
  uint64_t delivered_ = 0;
  std::optional<OpenRequest> waiting_;
  Time waitingSince_{};
  Time lastDelivery_{};  // the clock's epoch, if there has been none
  StallWatch stall_{context_.loop.now()};
  std::optional<size_t> railsToBeHad_;  // empty when it must be worked out again
  std::optional<bool> wayToBeHad_;      // likewise
  std::optional<Time> laggingSince_;

  ClosingProtocol closing_;
  std::optional<Ending> ending_;  // once it is not open
  Time lingerUntil_{};
  Holder holder_ = Holder::kCaller;
  std::unordered_map<Registration*, size_t> registrations_;
};

}  // namespace spark::inline peer
