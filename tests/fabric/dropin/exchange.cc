#include "tests/fabric/dropin/exchange.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/un.h>

#include <tuple>

#include "spark/failure.h"
#include "spark/text.h"

namespace spark::fabric {
namespace {

constexpr uint32_t kSeats = 255;
constexpr size_t kMaxBacklog = 8192;
constexpr int kPacketsPerTurn = 16;
constexpr int kSocketBufferBytes = 1 << 20;
constexpr int kSocketType = SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC;

int check(int result, const char* what) {
  if (result < 0) throw Failure(Failure::Kind::kSystem, format("cannot %s: %s", what, errorText(errno).c_str()), errno);
  return result;
}

template <typename Call>
int withAddress(Call call, const OwnedDescriptor& socket, const std::string& path) {
  sockaddr_un address{AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
}

}  // namespace

Exchange::Exchange(const std::string& folder, uint32_t node)
    : node_(node),
      folder_(check(open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC), "open SPARK_FABRIC_DIR")),
      listener_(check(socket(AF_UNIX, kSocketType, 0), "make a socket")),
      timer_(check(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC), "make a timer")),
      epoll_(check(epoll_create1(EPOLL_CLOEXEC), "make an epoll set")) {
  takeSeat();
  const std::string path = pathOf({node_, seat_});
  unlink(path.c_str());  // left by a process that was killed
  check(withAddress(bind, listener_, path), "bind a socket in SPARK_FABRIC_DIR");
  check(listen(listener_.get(), SOMAXCONN), "listen");
  watch(listener_, EPOLLIN);
  watch(timer_, EPOLLIN);
}

// Shutting down tells the senders even if a forked child holds copies of the sockets.
Exchange::~Exchange() {
  unlink(pathOf({node_, seat_}).c_str());
  for (const auto& [number, inlet] : inlets_) shutdown(number, SHUT_RDWR);
}

// Through the open folder, because a socket's path holds only 107 characters.
std::string Exchange::pathOf(Seat seat) const {
  return format("/proc/self/fd/%d/node%u.%u.socket", folder_.get(), seat.first, seat.second);
}

// A record lock ends with its process, and is not inherited.
void Exchange::takeSeat() {
  const std::string name = format("node%u.seats", node_);
  seatLock_ =
      OwnedDescriptor(check(openat(folder_.get(), name.c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600), "open a lock"));
  for (seat_ = 0; seat_ < kSeats; ++seat_) {
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = seat_, .l_len = 1};
    if (fcntl(seatLock_.get(), F_SETLK, &lock) == 0) return;
  }
  throw Failure(Failure::Kind::kUsage, format("a node holds at most %u processes", kSeats), EBUSY);
}

void Exchange::watch(const OwnedDescriptor& descriptor, uint32_t events) {
  epoll_event event{events, {.fd = descriptor.get()}};
  epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor.get(), &event);
}

bool Exchange::connect(Seat seat, Outlet& outlet) {
  outlet.socket = OwnedDescriptor(socket(AF_UNIX, kSocketType, 0));
  setsockopt(outlet.socket.get(), SOL_SOCKET, SO_SNDBUF, &kSocketBufferBytes, sizeof kSocketBufferBytes);
  return withAddress(::connect, outlet.socket, pathOf(seat)) == 0;
}

void Exchange::send(Packet packet) {
  const Seat seat{packet.node, packet.qpNumber >> kSeatShift};
  Outlet& outlet = outlets_[seat];
  if (outlet.backlog.size() == kMaxBacklog) return;
  outlet.backlog.push_back(std::move(packet));
  if (outlet.backlog.size() == 1) drain(seat, outlet);
}

void Exchange::drain(Seat seat, Outlet& outlet) {
  for (bool redialled = false; !outlet.backlog.empty();) {
    Packet& packet = outlet.backlog.front();
    iovec parts[] = {{static_cast<PacketHeader*>(&packet), sizeof(PacketHeader)},
                     {packet.payload.data(), packet.payload.size()}};
    const msghdr message{.msg_iov = parts, .msg_iovlen = std::size(parts)};
    if (outlet.socket.get() >= 0 && sendmsg(outlet.socket.get(), &message, MSG_NOSIGNAL) >= 0) {
      outlet.backlog.pop_front();
    } else if (outlet.socket.get() >= 0 && errno == EAGAIN) {
      epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, outlet.socket.get(), nullptr);
      return watch(outlet.socket, EPOLLOUT | EPOLLONESHOT);
    } else if (std::exchange(redialled, true) || !connect(seat, outlet)) {
      outlet = {};
    }
  }
}

void Exchange::receive(int socket, const std::function<void(Packet)>& take) {
  for (int count = 0; count < kPacketsPerTurn; ++count) {
    PacketHeader header;
    iovec parts[] = {{&header, sizeof header}, {room_.data(), room_.size()}};
    msghdr message{.msg_iov = parts, .msg_iovlen = std::size(parts)};
    const ssize_t bytes = recvmsg(socket, &message, 0);
    if (bytes < 0 && errno == EAGAIN) return;
    if (bytes < static_cast<ssize_t>(sizeof header)) {
      epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, socket, nullptr);
      inlets_.erase(socket);
      return;
    }
    take({header, {room_.begin(), room_.begin() + (bytes - sizeof header)}});
  }
}

void Exchange::serve(const std::function<void(Packet)>& take) {
  std::array<epoll_event, 16> events{};
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), 0);
  for (int i = 0; i < count; ++i) {
    const int ready = events[i].data.fd;
    if (ready == timer_.get()) {
      uint64_t expiries = 0;
      std::ignore = read(ready, &expiries, sizeof expiries);
    } else if (ready == listener_.get()) {
      const int caller = accept4(ready, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
      if (caller >= 0) watch(inlets_[caller] = OwnedDescriptor(caller), EPOLLIN);
    } else if (inlets_.contains(ready)) {
      receive(ready, take);
    } else {
      for (auto& [seat, outlet] : outlets_)
        if (outlet.socket.get() == ready) drain(seat, outlet);
    }
  }
}

void Exchange::ringAfter(Duration delay) {
  delay = std::max(delay, 1ns);  // zero would disarm it
  const itimerspec setting{.it_value = {delay / 1s, (delay % 1s).count()}};
  timerfd_settime(timer_.get(), 0, &setting, nullptr);
}

void Exchange::wait() const {
  pollfd anything{epoll_.get(), POLLIN};
  poll(&anything, 1, -1);
}

}  // namespace spark::fabric
