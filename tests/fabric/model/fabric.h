// The model as a whole: nodes, the cabling between them, and what a test can learn from it.
#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "tests/fabric/model/events.h"
#include "tests/fabric/model/node.h"

namespace spark::fabric {

// How far things stray from their nominal times.
struct Timing {
  Duration jitter = 60ns;  // of each packet, completion and strict placement
  double stallChance = 0;  // that one of those takes up to `stall` longer
  Duration stall = 50us;
  Duration relaxedLines = 2us;   // over which a burst lands in relaxed memory, unless a completion hurries it
  Duration relaxedWords = 20us;  // the same for a write shorter than a line
  Duration flush = 100us;        // from a QP's error to its flushed completions
  Duration firstRetry = 32ms;    // adaptive retransmission, which doubles up to the QP's own timeout
  Duration carrierEvent{};       // from a change of carrier to its port event; Linux takes up to a second
  bool concurrent = false;       // other threads read memory while it is written
};

// Reported at each moment at which some bytes of a burst land.
struct PlacedWrite {
  Node& node;
  Half& half;
  uintptr_t address;  // the burst: at most kBurstBytes of the write
  size_t length;
  uintptr_t writeAddress;
  size_t writeLength;
  bool relaxed;
  bool whole;  // the burst has now landed in full
  Time time;
};

struct Reach {
  uint32_t mtu = 0;      // the largest RDMA MTU that passes both ways; 0 if nothing does
  bool arpFlux = false;  // a twin's MAC can win, so only some QPs will work

  explicit operator bool() const { return mtu != 0; }
};

// What a QP learns on its way to RTR.
struct Neighbours {
  int error = 0;
  std::vector<Half*> halves;  // all whose MAC may win. Empty without an error: a MAC or LID that nobody has
};

class Fabric : public EventQueue {
 public:
  explicit Fabric(uint64_t seed) : random(seed) {}
  Fabric(const Fabric&) = delete;

  // A new node has no cable, MTU 1500, and only MAC-derived link-local addresses on its halves.
  Node& addSpark(const std::string& name, NodeOptions options = {});
  Node& addInfiniBandHost(const std::string& name);
  Segment& cable(Port& a, Port& b);
  Segment& addSwitch(const std::vector<Port*>& ports = {});
  void plug(Port& port, Segment& segment);
  // Gives the halves of every port on the segment 192.168.SUBNET.N+1/24 and 192.168.SUBNET+1.N+1/24, N being the node.
  void addressPerHalf(Segment& segment, unsigned subnet = 100, uint32_t mtu = 9000);

  // The truth, with the faults of this moment: would QPs with these two GIDs work?
  Reach reach(Half& from, const Gid& fromGid, Half& to, const Gid& toGid);
  // The best that any pair of their GIDs gives.
  Reach reach(Half& from, Half& to);

  // Breaches of the verbs contract, by any process.
  const std::vector<std::string>& violations() const { return violations_; }

  Random random;
  Timing timing;
  std::deque<Node> nodes;
  std::function<void(const PlacedWrite&)> onWrite;

  // The rest is for the model's own parts.
  virtual void violate(const std::string& what) { violations_.push_back(what); }
  // Follows each change of cabling, addressing or faults.
  virtual void changed();
  virtual void carry(Packet packet, Time arrival);
  Duration jitter();
  Neighbours resolve(Half& from, const GidSlot& source, const Address& destination, uint16_t lid);
  // The largest IP packet that passes one way; 0 if none does.
  static uint32_t passage(const Half& from, const Half& to);

 private:
  std::vector<Half*> answerers(Half& from, const GidSlot& source, const Address& destination);

  std::deque<Segment> segments_;
  std::vector<std::string> violations_;
};

}  // namespace spark::fabric
