#include "transport/os/posix_network.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cstring>
#include <new>
#include <optional>

#include "spark/shortage.h"

namespace spark::inline os {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr int kBacklog = 1024;
constexpr int kLocalBacklog = 16;
constexpr int kKeepAliveSeconds = 1;
constexpr int kKeepAliveProbes = 4;
constexpr uint32_t kStallMilliseconds = 4000;

void check(const char* what, int error) {
  if (error != 0) throw systemFailure(format("cannot %s", what), error);
}

int errorOf(int result) { return result < 0 ? errno : 0; }

int setOption(int socket, int level, int name, int value) {
  return errorOf(setsockopt(socket, level, name, &value, sizeof value));
}

union SocketAddress {
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;
  sockaddr_un local{};

  SocketAddress() = default;
  SocketAddress(const Address& address, uint16_t port) {
    if (address.isV4()) {
      v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
      std::memcpy(&v4.sin_addr, &address.bytes[Address::kV4Offset], sizeof v4.sin_addr);
    } else {
      v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
      std::memcpy(&v6.sin6_addr, address.bytes.data(), sizeof v6.sin6_addr);
    }
  }

  // An abstract name follows a zero byte, and ends where the address does.
  explicit SocketAddress(const std::string& name) : local{.sun_family = AF_UNIX} {
    name.copy(&local.sun_path[1], sizeof local.sun_path - 2);
  }

  bool isV4() const { return any.sa_family == AF_INET; }
  bool isLocal() const { return any.sa_family == AF_UNIX; }
  socklen_t size() const {
    if (isLocal()) return offsetof(sockaddr_un, sun_path) + 1 + std::strlen(&local.sun_path[1]);
    return isV4() ? sizeof v4 : sizeof v6;
  }
  uint16_t port() const { return ntohs(isV4() ? v4.sin_port : v6.sin6_port); }
  Address address() const { return isV4() ? Address::fromV4(&v4.sin_addr) : Address::fromV6(&v6.sin6_addr); }
};

Transferred outcome(ssize_t result) {
  if (result >= 0) return {.bytes = static_cast<size_t>(result)};
  return {.error = errno == EAGAIN || errno == EINTR ? 0 : errno};
}

}  // namespace

// Spares the service thread a system call for each quiet socket on each pass.
class PosixNetwork::Watch {
 public:
  using Entries = decltype(PosixNetwork::readable_);

  // All the memory that a watch needs, so that it can be had before a caller is taken.
  static Entries::node_type makeEntry() { return Entries{{-1, nullptr}}.extract(-1); }

  Watch(PosixNetwork& network, int descriptor, Entries::node_type entry) : network_(network), descriptor_(descriptor) {
    entry.key() = descriptor_;
    entry.mapped() = &readable_;
    const std::lock_guard guard(network_.watchesMutex_);
    network_.readable_.insert(std::move(entry));
    error_ = network_.add(descriptor_, EPOLLIN | EPOLLOUT);
  }

  ~Watch() {
    const std::lock_guard guard(network_.watchesMutex_);
    epoll_ctl(network_.epoll_.get(), EPOLL_CTL_DEL, descriptor_, nullptr);
    network_.readable_.erase(descriptor_);
  }

  int error() const { return error_; }
  // Clears the mark before the read, so that data arriving after the read sets it again.
  bool takeReadable() { return readable_.exchange(false); }
  void keepReadable() { readable_ = true; }

 private:
  PosixNetwork& network_;
  int descriptor_;
  int error_ = 0;
  std::atomic<bool> readable_{true};
};

class PosixNetwork::Stream final : public Socket {
 public:
  Stream(PosixNetwork& network, const SocketAddress& to)
      : remote_(to),
        socket_(network.descriptors_, [&] { return socket(to.any.sa_family, SOCK_STREAM | kSocketFlags, 0); }) {
    dialResult_ = socket_.error();
    if (dialResult_ == 0) dialResult_ = errorOf(connect(socket_.get(), &to.any, to.size()));
    if (dialResult_ == 0 || dialResult_ == EINPROGRESS) prepare(network);
  }

  Stream(PosixNetwork& network, int server)
      : socket_(network.descriptors_, [&] {
          socklen_t size = sizeof remote_;
          return accept4(server, &remote_.any, &size, kSocketFlags);
        }) {
    dialResult_ = socket_.error();
    if (dialResult_ == 0) prepare(network);
  }

  int dialResult() override {
    if (dialResult_ != EINPROGRESS) return dialResult_;
    pollfd writable{.fd = socket_.get(), .events = POLLOUT};
    if (poll(&writable, 1, 0) <= 0) return EINPROGRESS;
    socklen_t size = sizeof dialResult_;
    if (getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &dialResult_, &size) < 0) dialResult_ = errno;
    return dialResult_;
  }

  Transferred read(std::span<std::byte> into) override {
    if (into.empty() || (watch_ && !watch_->takeReadable())) return {};
    const ssize_t result = recv(socket_.get(), into.data(), into.size(), 0);
    const Transferred transferred = result == 0 ? Transferred{.error = endOfStream_} : remember(outcome(result));
    if (watch_ && (transferred.bytes > 0 || transferred.error != 0)) watch_->keepReadable();
    return transferred;
  }

  Transferred write(std::span<const std::byte> head, std::span<const std::byte> body) override {
    std::array<iovec, 2> parts{
        {{const_cast<std::byte*>(head.data()), head.size()}, {const_cast<std::byte*>(body.data()), body.size()}}};
    const msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
    return remember(outcome(sendmsg(socket_.get(), &message, MSG_NOSIGNAL)));
  }

  // TCP_USER_TIMEOUT would also fire when a stopped process lets its window fill.
  bool stalled() override {
    tcp_info info{};
    socklen_t size = sizeof info;
    if (getsockopt(socket_.get(), IPPROTO_TCP, TCP_INFO, &info, &size) < 0) return false;
    const bool awaitingAnswer = info.tcpi_unacked > 0 || info.tcpi_probes > 1;
    return awaitingAnswer && info.tcpi_last_ack_recv > kStallMilliseconds;
  }

  Address remoteAddress() const override { return remote_.address(); }
  void unwatch() override { watch_.reset(); }

  void resetOnClose() override {
    const linger never{.l_onoff = 1, .l_linger = 0};
    setsockopt(socket_.get(), SOL_SOCKET, SO_LINGER, &never, sizeof never);
  }

 private:
  // The kernel reports a reset or a timeout to one call only. After that a read looks like the peer's orderly end.
  Transferred remember(Transferred transferred) {
    if (transferred.error != 0 && endOfStream_ == EPIPE) endOfStream_ = transferred.error;
    return transferred;
  }

  void prepare(PosixNetwork& network) {
    const int socket = socket_.get();
    if (const int error = watch_.emplace(network, socket, std::move(watchEntry_)).error()) dialResult_ = error;
    if (remote_.isLocal()) return;
    for (const int error : {setOption(socket, IPPROTO_TCP, TCP_NODELAY, 1),
                            setOption(socket, IPPROTO_TCP, TCP_KEEPIDLE, kKeepAliveSeconds),
                            setOption(socket, IPPROTO_TCP, TCP_KEEPINTVL, kKeepAliveSeconds),
                            setOption(socket, IPPROTO_TCP, TCP_KEEPCNT, kKeepAliveProbes),
                            setOption(socket, SOL_SOCKET, SO_KEEPALIVE, 1)})
      if (error != 0) dialResult_ = error;
  }

  SocketAddress remote_;
  Watch::Entries::node_type watchEntry_ = Watch::makeEntry();
  Descriptor socket_;
  std::optional<Watch> watch_;
  int dialResult_ = 0;
  int endOfStream_ = EPIPE;
};

class PosixNetwork::Server final : public ServerSocket {
 public:
  Server(PosixNetwork& network, SocketAddress address)
      : network_(network),
        socket_(network.descriptors_, [&] { return socket(address.any.sa_family, SOCK_STREAM | kSocketFlags, 0); }) {
    check("open a listener", socket_.error());
    if (address.any.sa_family == AF_INET6)
      check("listen on IPv4 too", setOption(socket_.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0));
    socklen_t size = address.size();
    check("bind a listener", errorOf(bind(socket_.get(), &address.any, size)));
    check("start a listener", errorOf(::listen(socket_.get(), address.isLocal() ? kLocalBacklog : kBacklog)));
    check("find a listener's port", errorOf(getsockname(socket_.get(), &address.any, &size)));
    if (!address.isLocal()) port_ = address.port();
    check("watch a listener", watch_.emplace(network, socket_.get(), Watch::makeEntry()).error());
    keepReserve();
  }

  uint16_t port() const override { return port_; }

  Accepted accept() override {
    keepReserve();
    if (!watch_->takeReadable()) return {};
    std::unique_ptr<Stream> stream;
    try {
      stream = std::make_unique<Stream>(network_, socket_.get());
    } catch (const std::bad_alloc&) {
      watch_->keepReadable();  // the callers that wait raise no second event
      throw;
    }
    const int result = stream->dialResult();
    // With no descriptor free, accept4 fails whether or not anyone is calling.
    const int shortage = remedyForShortage(result) != nullptr ? result : 0;
    if (result == EAGAIN || (shortage != 0 && !hasCaller())) return {};
    watch_->keepReadable();
    if (shortage != 0 && reserve_) {
      stream.reset();
      reserve_.reset();
      stream = std::make_unique<Stream>(network_, socket_.get());
    }
    if (stream->dialResult() != 0) stream.reset();
    return {std::move(stream), shortage};
  }

 private:
  void keepReserve() {
    if (reserve_ || port_ == 0) return;
    if (reserve_.emplace(network_.descriptors_, [] { return eventfd(0, EFD_CLOEXEC); }).error() != 0) reserve_.reset();
  }

  bool hasCaller() const {
    pollfd readable{.fd = socket_.get(), .events = POLLIN};
    return poll(&readable, 1, 0) > 0;
  }

  PosixNetwork& network_;
  Descriptor socket_;
  std::optional<Watch> watch_;
  std::optional<Descriptor> reserve_;
  uint16_t port_ = 0;  // none for a Unix socket
};

PosixNetwork::PosixNetwork(DescriptorTable& descriptors)
    : descriptors_(descriptors),
      epoll_(descriptors, [] { return epoll_create1(EPOLL_CLOEXEC); }),
      wakeup_(descriptors, [] { return eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC); }) {
  check("create an epoll set", epoll_.error());
  check("create an eventfd", wakeup_.error());
  check("watch an eventfd", add(wakeup_.get(), EPOLLIN));
}

std::unique_ptr<ServerSocket> PosixNetwork::listen(bool loopbackOnly) {
  if (loopbackOnly) return std::make_unique<Server>(*this, SocketAddress(*Address::parse("127.0.0.1"), 0));
  try {
    return std::make_unique<Server>(*this, SocketAddress(Address{}, 0));
  } catch (const Failure&) {  // the kernel may have no IPv6
    return std::make_unique<Server>(*this, SocketAddress(*Address::parse("0.0.0.0"), 0));
  }
}

std::unique_ptr<ServerSocket> PosixNetwork::listenLocally(const std::string& name) {
  return std::make_unique<Server>(*this, SocketAddress(name));
}

std::unique_ptr<Socket> PosixNetwork::dial(const Address& address, uint16_t port) {
  return std::make_unique<Stream>(*this, SocketAddress(address, port));
}

// If this fails, the descriptor is still read on every pass, only later.
void PosixNetwork::watch(int descriptor) { add(descriptor, EPOLLIN); }

// Each write is a new edge, so the counter never needs reading.
void PosixNetwork::wake() { eventfd_write(wakeup_.get(), 1); }

void PosixNetwork::wait(Duration limit) {
  // epoll_wait counts only whole milliseconds.
  const timespec timeout{.tv_sec = limit / 1s, .tv_nsec = (limit % 1s).count()};
  pollfd set{.fd = epoll_.get(), .events = POLLIN};
  if (ppoll(&set, 1, &timeout, nullptr) <= 0) return;

  std::array<epoll_event, 64> events{};
  const std::lock_guard guard(watchesMutex_);
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), 0);
  for (int i = 0; i < count; i++) {
    const auto watched = readable_.find(events[i].data.fd);
    if (watched != readable_.end()) *watched->second = true;
  }
}

int PosixNetwork::add(int descriptor, uint32_t events) {
  epoll_event event{.events = events | EPOLLET, .data = {.fd = descriptor}};
  return errorOf(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event));
}

}  // namespace spark::inline os
