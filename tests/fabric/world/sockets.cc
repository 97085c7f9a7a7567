#include "tests/fabric/world/sockets.h"

#include <cerrno>

#include "spark/shortage.h"

namespace spark::fabric {
namespace {

constexpr Duration kStallTime = 4s;

}  // namespace

class Sockets::Stream final : public Socket {
 public:
  Stream(Sockets& owner, Tcp::End end, std::shared_ptr<bool> reserve = nullptr)
      : owner_(owner), tcp_(owner.tcp_), end_(std::move(end)), reserve_(std::move(reserve)) {
    owner_.streams_.push_back(end_);
  }

  ~Stream() override {
    tcp_.close(end_, resetOnClose_);
    std::erase(owner_.streams_, end_);
  }

  int dialResult() override { return end_->dialResult; }

  Transferred read(std::span<std::byte> into) override {
    if (owner_.failer.fails("read")) return breakOff();
    std::vector<std::byte>& incoming = end_->incoming;
    if (incoming.empty()) return {0, end_->finReceived ? EPIPE : end_->error};
    const size_t bytes = sometimesFewer(std::min(into.size(), incoming.size()));
    std::copy_n(incoming.begin(), bytes, into.begin());
    incoming.erase(incoming.begin(), incoming.begin() + bytes);
    if (const Tcp::End peer = end_->peer.lock(); peer && !peer->outgoing.empty()) tcp_.advance(peer);
    return {bytes, 0};
  }

  Transferred write(std::span<const std::byte> head, std::span<const std::byte> body) override {
    if (owner_.failer.fails("write")) return breakOff();
    if (end_->error != 0 || end_->dialResult != 0) return {0, end_->error};
    std::vector<std::byte>& outgoing = end_->outgoing;
    const size_t wanted = head.size() + body.size();
    const size_t room = tcp_.bufferBytes - std::min(tcp_.bufferBytes, outgoing.size());
    const size_t bytes = sometimesFewer(std::min(wanted, room));
    const size_t fromHead = std::min(bytes, head.size());
    outgoing.insert(outgoing.end(), head.begin(), head.begin() + fromHead);
    outgoing.insert(outgoing.end(), body.begin(), body.begin() + (bytes - fromHead));
    end_->wantsRoom |= wanted > room;
    tcp_.advance(end_);
    return {bytes, 0};
  }

  bool stalled() override {
    return end_->unacknowledgedSince && end_->node.fabric.now() - *end_->unacknowledgedSince >= kStallTime;
  }

  Address remoteAddress() const override { return end_->remote; }
  void unwatch() override { end_->wake = nullptr; }
  void resetOnClose() override { resetOnClose_ = true; }

 private:
  size_t sometimesFewer(size_t bytes) {
    Random& random = end_->node.fabric.random;
    if (bytes < 2 || !random.chance(tcp_.shortChance)) return bytes;
    if (end_->wake) end_->wake();  // the rest is ready at once
    return 1 + random.below(bytes - 1);
  }

  Transferred breakOff() {
    end_->incoming.clear();
    tcp_.close(end_, true);
    return {0, ECONNRESET};
  }

  Sockets& owner_;
  Tcp& tcp_;
  Tcp::End end_;
  std::shared_ptr<bool> reserve_;  // held if it has the listener's one spare descriptor
  bool resetOnClose_ = false;
};

class Sockets::Server final : public ServerSocket {
 public:
  Server(Sockets& owner, bool loopbackOnly)
      : owner_(owner), listener_(owner.tcp_.listen(owner.node_, loopbackOnly, owner.wake_)) {
    owner_.listeners_.push_back(listener_);
  }

  ~Server() override {
    owner_.tcp_.stopListening(*listener_);
    std::erase(owner_.listeners_, listener_);
  }

  uint16_t port() const override { return listener_->port; }

  Accepted accept() override {
    if (owner_.outOfMemory) throw std::bad_alloc();
    if (listener_->callers.empty()) return {};
    const int shortage = owner_.outOfDescriptors ? EMFILE : 0;
    if (shortage != 0 && reserve_.use_count() > 1) return {nullptr, shortage};
    const Tcp::End end = listener_->callers.front();
    listener_->callers.pop_front();
    owner_.wake();  // as a descriptor does that is ready when it is first watched
    if (owner_.failer.fails("accept")) {
      owner_.tcp_.close(end, true);
      return {};
    }
    end->wake = owner_.wake_;
    return {std::make_unique<Stream>(owner_, end, shortage != 0 ? reserve_ : nullptr), shortage};
  }

 private:
  Sockets& owner_;
  std::shared_ptr<ListeningSocket> listener_;
  std::shared_ptr<bool> reserve_ = std::make_shared<bool>();
};

std::unique_ptr<ServerSocket> Sockets::listen(bool loopbackOnly) {
  if (failer.fails("listen") || outOfDescriptors) throw systemFailure("cannot listen", EMFILE);
  return std::make_unique<Server>(*this, loopbackOnly);
}

std::unique_ptr<Socket> Sockets::dial(const Address& address, uint16_t port) {
  dials++;
  if (!failer.fails("dial") && !outOfDescriptors)
    return std::make_unique<Stream>(*this, tcp_.dial(node_, address, port, wake_));
  wake();
  const TcpEnd failed{.node = node_, .remote = address, .dialResult = EMFILE, .error = EMFILE};
  return std::make_unique<Stream>(*this, std::make_shared<TcpEnd>(failed));
}

void Sockets::kill() {
  for (const auto& listener : listeners_) tcp_.stopListening(*listener);
  for (const Tcp::End& end : streams_) tcp_.close(end);
}

}  // namespace spark::fabric
