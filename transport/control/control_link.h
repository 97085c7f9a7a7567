// The control link to one peer. It delivers each message once and in order, over whichever sockets work.
#pragma once

#include <deque>
#include <list>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "transport/control/dialer.h"
#include "transport/control/framed_socket.h"
#include "transport/control/liveness.h"

namespace spark::inline control {

class ControlLink {
 public:
  static constexpr size_t kMaxSockets = 4;
  static constexpr size_t kMaxUnanswered = 65536;

  ControlLink(Context& context, ProcessId localId, ProcessId remoteId)
      : context_(context), localId_(localId), remote_{.id = remoteId} {}

  ProcessId localId() const { return localId_; }
  const Identity& remote() const { return remote_; }
  void learn(const Token& token, uint16_t port, std::vector<Address> addresses);

  // Takes a socket that the peer dialled.
  void adopt(std::unique_ptr<Socket> socket);
  void send(const Message& message);
  // The number that `send` will give its next message.
  uint64_t nextNumber() const { return answered_ + unanswered_.size() + 1; }
  // Gives the peer something to answer, unless it has something already or has just answered.
  void ping();
  // For a peer that is not to be heard from again.
  void hangUp();
  // Writes what was sent since the last flush, as far as the sockets take it.
  void flush();
  // Returns the messages that have arrived. Dials while `wanted`, or to learn why the peer hung up.
  // Throws Failure if the peer breaks the protocol.
  std::vector<Message> serve(bool wanted);

  bool hasSocket() const { return !sockets_.empty(); }
  bool hadSocket() const { return !provenAddresses_.empty(); }
  bool answered(uint64_t number) const { return number <= answered_; }
  bool allAnswered() const { return unanswered_.empty(); }
  // Also wakes the loop when time alone would change it.
  LinkEvidence gatherEvidence();
  // Once, after every address has failed for a reason other than a shortage.
  std::optional<std::string> takeDialFailure() { return std::exchange(dialFailure_, std::nullopt); }
  // Once for each time that the peer turned a call away: the errno that it gave, or 0.
  int takePeerShortage() { return std::exchange(peerShortage_, 0); }

 private:
  struct Parting {
    LinkEvidence::Parting how;
    Time when;
  };

  void noteHeard();
  void addSocket(std::unique_ptr<Socket> socket);
  void readSocket(std::list<FramedSocket>::iterator framed, std::vector<Message>& messages);
  void dropFailedSockets();
  void serveDialer(bool wanted);
  void writeUnanswered(FramedSocket& framed);
  bool overdue() const;

  Context& context_;
  ProcessId localId_;
  Identity remote_;
  std::vector<Address> addresses_;
  std::set<Address> provenAddresses_;

  std::list<FramedSocket> sockets_;  // the one that last answered is first
  std::optional<Dialer> dialer_;
  Time nextDial_{};
  Time nextStallCheck_{};
  std::optional<std::string> dialFailure_;
  std::optional<Time> refusedSince_;
  std::optional<Parting> parting_;
  int peerShortage_ = 0;

  std::deque<Bytes> unanswered_;
  uint64_t answered_ = 0;  // the number of the message before the first of those
  Time waitingSince_{};
  uint64_t received_ = 0;
};

}  // namespace spark::inline control
