#include "tests/fabric/engine/harness/simulation.h"

#include <map>
#include <set>
#include <tuple>

#include "spark/text.h"
#include "tests/fabric/engine/harness/cluster.h"
#include "tests/fabric/engine/harness/reduction.h"

namespace spark::fabric {
namespace {

// Links this slow keep small messages in flight for milliseconds, so that faults strike in the middle of them.
constexpr double kSpeed = 1e-4;
constexpr Duration kTimeToFinish = 100s;
constexpr uint8_t kOtherClass = 106;

const layouts::Layout& pickLayout(Random& random) {
  static const std::array names{"SubnetPerHalf",    "SubnetPerHalf", "SubnetPerHalf", "TwoCables",
                                "TwoCablesCrossed", "OneSubnet",     "Triangle",      "SwitchOf4",
                                "RingOf4",          "NoAddresses",   "RingOf4",       "LineOf4"};
  // A large ring takes ten times as long as a pair.
  if (random.chance(0.06)) return layouts::named(random.chance(0.6) ? "RingOf5" : "RingOf8");
  return layouts::named(names[random.below(names.size())]);
}

bool relays(const layouts::Layout& layout) {
  return std::ranges::count(layout.pairs, layouts::Outcome::kRelayed, &layouts::Pair::outcome) > 0;
}

std::vector<std::string> pickSettings(Random& random, const layouts::Layout& layout) {
  // A pair whose middle ranks have gone has only TCP left.
  const bool tcp = relays(layout) || random.chance(0.7);
  return {"NCCL_SPARK_STRIPE_THRESHOLD=1K", format("NCCL_SPARK_QPS_PER_HALF=%d", random.chance(0.25) ? 3 : 1),
          tcp ? "NCCL_SPARK_TCP_FALLBACK=auto" : "NCCL_SPARK_TCP_FALLBACK=never"};
}

class Simulation {
 public:
  explicit Simulation(uint64_t seed)
      : random_(seed), layout_(pickLayout(random_)), cluster_(layout_, pickSettings(random_, layout_), seed) {
    world_.timing.stallChance = 0.05;
    world_.timing.stall = 2ms;
    world_.timing.flush = 3ms;
    // Like Soft-RoCE, some repeat a packet only after the QP's whole timeout.
    if (random_.chance(0.3)) world_.timing.firstRetry = 1h;
    if (seed % 2 == 0) world_.timing.carrierEvent = random_.upTo(1s);
    usual_.packetLoss = random_.chance(0.5) ? 0 : random_.chance(0.7) ? 0.002 : 0.01;
    for (Node& node : world_.nodes)
      for (Half& half : node.halves) half.setFaults(usual_);
    note(format("%s, losing %g of all packets", layout_.name.c_str(), usual_.packetLoss));
  }

  SimulationResult run() {
    if (relays(layout_) || layout_.name == "Triangle") joinAllRanks();
    // A pair that has never met is refused if its links are down, which would hide what the faults are there to test.
    for (size_t count = 1 + random_.below(3); count > 0; count--) {
      const size_t from = random_.below(cluster_.ranks.size());
      const size_t to = (from + 1 + random_.below(cluster_.ranks.size() - 1)) % cluster_.ranks.size();
      pairs_.emplace_back(from, to);
      addFlow(from, to);
    }
    if (!cluster_.connect()) result_.trouble = "no first connection\n";
    // Otherwise TCP would hide a relay that never works.
    const auto onTcp = [](const Flow& flow) { return flow.connected() && flow.route().tcp; };
    if (relays(layout_) && !world_.runUntil([&] { return std::ranges::none_of(cluster_.flows, onTcp); }, 30s))
      result_.trouble += "a flow stayed on TCP with every rank running\n";

    if (layout_.name == "Triangle" || layout_.name == "SwitchOf4" || layout_.name == "RingOf4") maybeReduce();

    for (size_t count = 1 + random_.below(8); count > 0; count--) {
      world_.runFor(someTime());
      strike();
    }
    world_.runTo(mendedAt_);
    note("all mended");
    for (Flow& flow : cluster_.flows) flow.finish();
    if (reduction_) judgeReduction();
    judge();
    result_.trouble += cluster_.abort();
    result_.story += cluster_.transcript();
    return result_;
  }

 private:
  // Spread over five orders of magnitude, so that faults meet every step of the recovery from earlier ones.
  Duration someTime() {
    static constexpr std::array<Duration, 6> kScales{100us, 1ms, 10ms, 100ms, 1s, 4s};
    return random_.upTo(kScales[random_.below(kScales.size())]);
  }

  // As NCCL's ring does, in any order. These connections carry nothing, but give every host a rank that can relay.
  void joinAllRanks() {
    std::vector<size_t> order;
    for (size_t rank = 0; rank < cluster_.ranks.size(); rank++)
      order.insert(order.begin() + random_.below(rank + 1), rank);
    for (size_t at = 1; at < order.size(); at++)
      cluster_.addFlow(order[at - 1], order[at], {.messages = 0, .bytes = 64});
  }

  void maybeReduce() {
    if (!random_.chance(0.3)) return;
    std::vector<Rank*> order;
    for (Rank& rank : cluster_.ranks) order.insert(order.begin() + random_.below(order.size() + 1), &rank);
    reduction_.emplace(world_, order,
                       ReductionLoad{.bytes = 4096,
                                     .varySizes = true,
                                     .window = 1 + random_.below(8),
                                     .pause = 50ms + random_.upTo(100ms),
                                     .slowestPoll = random_.chance(0.5) ? 5ms : 40ms});
    if (reduction_->join()) return note("all-reduces begin");
    // Loss may hide a link for a while. NCCL then uses its ring.
    if (usual_.packetLoss == 0) result_.trouble += "the ranks did not join: " + reduction_->errors();
    endReduction();
  }

  void endReduction() {
    reduction_.reset();
    for (Rank& rank : cluster_.ranks)
      if (!rank.hasEngine()) retired_.insert(rank.process.node.index);
  }

  // A rank may fail only after another has gone.
  void judgeReduction() {
    if (!reduction_->finish(kTimeToFinish))
      result_.trouble += "an all-reduce made no progress after the faults stopped\n";
    result_.trouble += reduction_->corruption;
    Time firstGone = Time::max();
    for (const auto& [node, at] : killedAt_) firstGone = std::min(firstGone, at);
    for (const Reduction::Member& member : reduction_->members)
      if (member.state == Reduction::Member::State::kClosed ||
          (!mayLoseStripes_.empty() && member.error.find("and then lost it") != std::string::npos))
        firstGone = std::min(firstGone, member.endedAt);
    for (const Reduction::Member& member : reduction_->members) {
      result_.allReduces += member.finished;
      if (!member.error.empty() && member.endedAt < firstGone)
        result_.trouble += "an all-reduce failed: " + member.error + "\n";
    }
    endReduction();
  }

  void note(const std::string& what) {
    result_.story +=
        format("%.6f %s\n", std::chrono::duration<double>(world_.now() - World::kStart).count(), what.c_str());
  }

  void addFlow(size_t from, size_t to) {
    const size_t window = random_.chance(0.2) ? kMaxRequests : 1 + random_.below(8);
    const HalfKey preferred = cluster_.node(from).half(random_.below(2), 0).describe().key();
    cluster_.addFlow(from, to,
                     {.bytes = 4096,
                      .varySizes = true,
                      .window = window,
                      .pause = window * (20ms + random_.upTo(30ms)),
                      .slowestPoll = random_.chance(0.5) ? 5ms : 40ms,
                      .options = {.preferredHalf = preferred, .trafficClass = random_.chance(0.2) ? kOtherClass : -1}});
  }

  // Does something now, and undoes it later.
  void fault(const std::string& what, const std::function<void(bool)>& set) {
    const Duration lasting = someTime();
    note(format("%s for %.6f s", what.c_str(), std::chrono::duration<double>(lasting).count()));
    set(true);
    world_.after(lasting, [set] { set(false); });
    mendedAt_ = std::max(mendedAt_, world_.now() + lasting);
  }

  void fault(const std::string& what, Half& half, Faults faults) {
    faults.speed = kSpeed;
    faults.packetLoss = std::max(faults.packetLoss, usual_.packetLoss);
    fault(what, [this, &half, faults](bool on) { half.setFaults(on ? faults : usual_); });
  }

  void strike() {
    result_.faults++;
    const auto [from, to] = pairs_[random_.below(pairs_.size())];
    const bool anywhere = (relays(layout_) || layout_.name == "Triangle") && random_.chance(0.6);
    Rank& rank = cluster_.rank(anywhere ? random_.below(cluster_.ranks.size()) : random_.chance(0.5) ? from : to);
    Node& node = rank.process.node;
    Half& half = node.half(somePort(node), random_.below(2));
    const std::string where = node.name + " " + half.name() + ": ";
    switch (random_.below(22)) {
      case 0: return fault(where + "down", [&half](bool on) { half.setUp(!on); });
      case 1: return fault(where + "drops what it sends", half, {.dropOutgoing = true});
      case 2: return fault(where + "drops what it receives", half, {.dropIncoming = true});
      case 3: return fault(where + "drops everything", half, {.dropOutgoing = true, .dropIncoming = true});
      case 4: return fault(where + "drops acknowledgements", half, {.dropAcks = true});
      case 5: return fault(where + "delays packets", half, {.delay = someTime()});
      case 6: return fault(where + "cable pulled", [&half](bool on) { half.port.setPlugged(!on); });
      case 7: return fault(where + "devices vanish", [&node](bool on) { node.setDevicesPresent(!on); });
      case 8: return removeAddresses(where, *half.netdev);
      case 9: return fault(where + "management down", [&node](bool on) { node.management().setUp(!on); });
      case 10: return fault(where + "stopped", [&rank](bool on) { on ? rank.process.stop() : rank.process.resume(); });
      case 11: return fault(where + "frozen", [&node](bool on) { node.setFrozen(on); });
      case 12: return note(where + format("%d sockets reset", world_.tcp.resetConnections(node)));
      case 13:
      case 14: return note(where + format("%d QPs fail", failSomeQps(half)));
      case 15: return loseStripe(where, half);
      case 16: return closeSomeEnd();
      case 17: return random_.chance(anywhere ? 0.5 : 0.2) ? kill(rank) : anywhere ? retire(rank) : closeSomeEnd();
      case 18: return fault(where + "loses single packets", half, {.packetLoss = 0.2});
      case 19: return fault(where + "muted", [&node](bool on) { node.setMuted(on); });
      case 20: return fault(where + "drops a traffic class", half, {.dropsClass = kOtherClass});
      default: note("new flow"); return random_.chance(0.5) ? addFlow(from, to) : addFlow(to, from);
    }
  }

  size_t somePort(Node& node) {
    const size_t port = random_.below(2);
    return node.port(port).segment != nullptr ? port : 1 - port;
  }

  // It destroys all its communicators.
  void retire(Rank& rank) {
    if (!rank.process.running() || !std::ranges::all_of(cluster_.flows, &Flow::connected)) return;
    note(rank.process.node.name + " closes everything");
    for (Flow& flow : cluster_.flows)
      for (Flow::Side* side : {&flow.sender, &flow.receiver})
        if (&side->rank == &rank) flow.close(*side);
    if (reduction_)
      for (Reduction::Member& member : reduction_->members)
        if (&member.rank == &rank) reduction_->close(member);
    retired_.insert(rank.process.node.index);
  }

  int failSomeQps(Half& half) {
    std::vector<uint32_t> numbers;
    for (const auto& [number, qp] : half.qps)
      if (random_.chance(0.5)) numbers.push_back(number);
    return static_cast<int>(std::count_if(numbers.begin(), numbers.end(), [&](uint32_t n) { return half.failQp(n); }));
  }

  void removeAddresses(const std::string& where, Netdev& netdev) {
    std::vector<std::string> addresses;
    for (const InterfaceAddress& owned : netdev.configuration().addresses)
      if (owned.address.isV4()) addresses.push_back(format("%s/%d", owned.address.text().c_str(), owned.prefixLength));
    if (!addresses.empty() && random_.chance(0.3))
      addresses[0].insert(addresses[0].rfind('.') + 1, addresses[0].size() < 18 ? "1" : "");
    const bool linkLocalToo = random_.chance(0.5);
    fault(where + "addresses removed", [&netdev, addresses, linkLocalToo](bool on) {
      if (on || !addresses.empty()) netdev.setAddresses(on ? std::vector<std::string>{} : addresses);
      if (linkLocalToo) netdev.setLinkLocal(on ? Netdev::LinkLocal::kNone : Netdev::LinkLocal::kFromMac);
    });
  }

  void loseStripe(const std::string& where, Half& half) {
    mayLoseStripes_.insert(half.node.index);
    const auto loss = random_.chance(0.5) ? Faults::Loss::kThenQpError : Faults::Loss::kThenDeviceFatal;
    fault(where + "acknowledges and loses a stripe", half, {.loseAcknowledged = loss});
    world_.at(mendedAt_, [&half] { half.node.setDevicesPresent(true); });
  }

  void closeSomeEnd() {
    const size_t index = random_.below(cluster_.flows.size());
    Flow& flow = cluster_.flows[index];
    Flow::Side& side = random_.chance(0.5) ? flow.sender : flow.receiver;
    // With no sender, a listener has nobody to hear from.
    if (!side.rank.process.running() || !flow.connected()) return;
    note(format("flow %zu closes its %s", index, &side == &flow.sender ? "sender" : "receiver"));
    flow.close(side, random_.chance(0.5));
    if (!side.rank.hasEngine()) retired_.insert(side.rank.process.node.index);
  }

  void kill(Rank& rank) {
    note(rank.process.node.name + " killed");
    rank.process.kill();
    killedAt_.try_emplace(rank.process.node.index, world_.now());
  }

  bool killed(const Flow::Side& side) const { return killedAt_.contains(side.rank.process.node.index); }

  bool lostStripe(const Flow& flow, const Flow::Side& side) const {
    return side.error.find("and then lost it") != std::string::npos &&
           mayLoseStripes_.contains(flow.receiver.rank.process.node.index);
  }

  // An error is excused only by what had happened to the other end before it, and only if it says so.
  bool causedBy(const Flow::Side& other, const Flow::Side& side) const {
    const Node& host = other.rank.process.node;
    const auto says = [&](const char* what) { return side.error.find(host.name + what) != std::string::npos; };
    if (other.closed && other.closedAt <= side.errorAt &&
        (says(" closed a connection that was still in use") || says(" aborted while transfers were under way") ||
         (says(" has died or exited") && retired_.contains(host.index))))
      return true;
    // To a first caller, a dead process and a firewall that refuses look the same.
    const bool refused = side.connection == nullptr && says(" on any address");
    return killed(other) && killedAt_.at(host.index) <= side.errorAt && (says(" has died or exited") || refused);
  }

  // Every end finishes, or has an error for which there is a reason.
  void judge() {
    const auto waiting = [&](const Flow& flow, const Flow::Side& side, const Flow::Side& other) {
      const bool neverCalled = side.connection == nullptr && killed(other);
      return !flow.finished(side) && side.error.empty() && !side.closed && !killed(side) && !neverCalled;
    };
    const auto stuck = [&](const Flow& flow) {
      return waiting(flow, flow.sender, flow.receiver) || waiting(flow, flow.receiver, flow.sender);
    };
    world_.runUntil([&] { return std::none_of(cluster_.flows.begin(), cluster_.flows.end(), stuck); }, kTimeToFinish);

    for (size_t index = 0; index < cluster_.flows.size(); index++) {
      const Flow& flow = cluster_.flows[index];
      if (stuck(flow)) result_.trouble += format("flow %zu made no progress after the faults stopped\n", index);
      result_.messages += flow.receiver.finished;
      if (flow.sender.connection != nullptr && !flow.sender.closed) {
        result_.rebuilds += flow.route().epoch - 1;
        result_.relayedMessages += flow.route().middles > 0 ? flow.receiver.finished : 0;
      }

      result_.lostStripes += lostStripe(flow, flow.sender) || lostStripe(flow, flow.receiver) ? 1 : 0;
      for (const auto& [side, other] : {std::tie(flow.sender, flow.receiver), std::tie(flow.receiver, flow.sender)})
        if (!side.error.empty() && !lostStripe(flow, side) && !causedBy(other, side))
          result_.trouble += format("flow %zu failed: %s\n", index, side.error.c_str());
    }
  }

  Random random_;
  const layouts::Layout& layout_;
  Cluster cluster_;
  World& world_ = cluster_.world;
  std::optional<Reduction> reduction_;
  std::vector<std::pair<size_t, size_t>> pairs_;
  std::set<uint32_t> mayLoseStripes_;
  std::set<uint32_t> retired_;  // nodes whose engine has ended, perhaps while its goodbye could not pass
  std::map<uint32_t, Time> killedAt_;
  Faults usual_{.speed = kSpeed};
  Time mendedAt_{};
  SimulationResult result_;
};

}  // namespace

SimulationResult simulate(uint64_t seed) { return Simulation(seed).run(); }

}  // namespace spark::fabric
