// What a peer needs of the relay layer above it, which knows all the peers of this process.
#pragma once

#include <memory>
#include <set>
#include <string>

#include "transport/peer/rail_setup.h"

namespace spark::inline peer {

class Endpoint;

// One epoch of a relayed connection, as one of its ends sees it.
struct Circuit {
  ProcessId otherEnd = 0;
  TrafficClass trafficClass = 0;
  ConnectionId connection = 0;
  Epoch epoch = 0;
  Via via;
};

class Relays {
 public:
  // Begins to learn which processes of the job have paths to which, unless it has.
  virtual void seek(TrafficClass trafficClass) = 0;
  // It began so lately that a way may be about to appear.
  virtual bool justBegan(TrafficClass trafficClass) const = 0;
  // This process has had more than one peer, so a rank may relay for it, or may have ceased to.
  virtual bool mayHaveMiddle() const = 0;
  // One of the shortest ways, or empty. Consecutive values of `turn` take turns among those that are equally short.
  virtual Via wayTo(ProcessId peer, TrafficClass trafficClass, size_t turn,
                    const std::set<ProcessId>& avoided) const = 0;
  // A connection waits on these, so it matters whether their processes still run.
  virtual void checkOn(const Via& via) = 0;
  // "spark2 > spark3"
  virtual std::string describe(const Via& via) const = 0;

  // These two throw Failure if the nearest hop cannot be opened.
  virtual std::unique_ptr<SenderSetup> setUpSender(const Circuit& circuit) = 0;
  virtual std::unique_ptr<ReceiverSetup> setUpReceiver(const Circuit& circuit) = 0;

  virtual void handle(ProcessId from, const Advert& advert) = 0;
  // Takes the hop, and closes it in the end.
  virtual void handle(const OpenHop& open, Endpoint& hop) = 0;

 protected:
  ~Relays() = default;
};

}  // namespace spark::inline peer
