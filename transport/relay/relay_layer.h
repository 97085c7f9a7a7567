// Joins the parts of the relay, and stands for them to the peers.
#pragma once

#include "transport/relay/forwarder.h"
#include "transport/relay/relay_setup.h"

namespace spark::inline relay {

class RelayLayer final : public Relays {
 public:
  RelayLayer(Context& context, std::map<ProcessId, Peer>& peers, std::function<Peer*(ProcessId)> meet)
      : context_(context), mesh_(context, peers, std::move(meet)) {}

  // After the peers have been served.
  void serve(bool armedQueueWoke) {
    mesh_.serve();
    arrived_.dropUnwanted();
    forwarder_.serve(armedQueueWoke);
  }
  void advertiseAgain() { mesh_.advertiseAgain(); }
  std::vector<Forwarded> forwarded() { return forwarder_.status(); }

  void seek(TrafficClass trafficClass) override { mesh_.seek(trafficClass); }
  bool justBegan(TrafficClass trafficClass) const override { return mesh_.justBegan(trafficClass); }
  bool mayHaveMiddle() const override { return mesh_.mayHaveMiddle(); }
  Via wayTo(ProcessId peer, TrafficClass trafficClass, size_t turn, const std::set<ProcessId>& avoided) const override {
    return mesh_.wayTo(peer, trafficClass, turn, avoided);
  }
  void checkOn(const Via& via) override { mesh_.checkOn(via); }
  std::string describe(const Via& via) const override {
    std::vector<std::string> names;
    for (const ProcessId id : via) names.push_back(mesh_.nameOf(id));
    return join(names, " > ");
  }

  std::unique_ptr<SenderSetup> setUpSender(const Circuit& circuit) override {
    return makeRelaySenderSetup(context_, mesh_, arrived_, circuit);
  }
  std::unique_ptr<ReceiverSetup> setUpReceiver(const Circuit& circuit) override {
    return makeRelayReceiverSetup(context_, mesh_, arrived_, circuit);
  }

  void handle(ProcessId from, const Advert& advert) override { mesh_.handle(from, advert); }
  void handle(const OpenHop& open, Endpoint& hop) override {
    if (open.pipe.route.back() == context_.self.id) return arrived_.add(open.pipe, Hop(&hop));
    forwarder_.add(open, Hop(&hop));
  }

 private:
  Context& context_;
  Mesh mesh_;
  ArrivedPipes arrived_{context_.loop};
  Forwarder forwarder_{context_, mesh_};
};

}  // namespace spark::inline relay
