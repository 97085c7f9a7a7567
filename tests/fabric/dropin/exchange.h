// Carries packets between processes, over Unix sockets in their shared folder. No call blocks but `wait`.
#pragma once

#include <unistd.h>

#include <deque>
#include <functional>
#include <map>
#include <string>
#include <utility>

#include "spark/clock.h"
#include "spark/owned_descriptor.h"
#include "tests/fabric/model/packet.h"

namespace spark::fabric {

// Each process of a node takes a seat, which gives it a socket and a range of QP numbers.
class Exchange {
 public:
  // Throws Failure.
  Exchange(const std::string& folder, uint32_t node);
  ~Exchange();

  uint32_t firstQpNumber() const { return (seat_ << kSeatShift) + 0x100; }
  bool isLocal(const Packet& packet) const { return packet.node == node_ && packet.qpNumber >> kSeatShift == seat_; }

  // A packet for a process that is gone, or far behind, is lost.
  void send(Packet packet);
  // Does a bounded share of the sending and receiving that has become possible.
  void serve(const std::function<void(Packet)>& take);
  void ringAfter(Duration delay);
  // Until `serve` has work or the time given to `ringAfter` is up. Needs no lock.
  void wait() const;

 private:
  static constexpr uint32_t kSeatShift = 16;

  using Seat = std::pair<uint32_t, uint32_t>;  // node, seat
  struct Outlet {
    OwnedDescriptor socket;
    std::deque<Packet> backlog;
  };

  std::string pathOf(Seat seat) const;
  void takeSeat();
  void watch(const OwnedDescriptor& descriptor, uint32_t events);
  bool connect(Seat seat, Outlet& outlet);
  void drain(Seat seat, Outlet& outlet);
  void receive(int socket, const std::function<void(Packet)>& take);

  uint32_t node_;
  uint32_t seat_ = 0;
  OwnedDescriptor folder_, seatLock_, listener_, timer_, epoll_;
  std::map<Seat, Outlet> outlets_;
  std::map<int, OwnedDescriptor> inlets_;
  std::vector<std::byte> room_ = std::vector<std::byte>(kBurstBytes);
};

}  // namespace spark::fabric
