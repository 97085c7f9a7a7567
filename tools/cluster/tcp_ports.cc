#include "tools/cluster/tcp_ports.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include "spark/text.h"
#include "tools/cluster/access.h"

namespace spark::cluster {
namespace {

class TcpEnd {
 public:
  explicit TcpEnd(const TcpPort& port) {
    if (port.address.isV4()) {
      v4_ = {.sin_family = AF_INET, .sin_port = htons(port.number)};
      std::memcpy(&v4_.sin_addr, &port.address.bytes[Address::kV4Offset], sizeof v4_.sin_addr);
    } else {
      v6_ = {.sin6_family = AF_INET6, .sin6_port = htons(port.number)};
      std::memcpy(&v6_.sin6_addr, port.address.bytes.data(), sizeof v6_.sin6_addr);
    }
  }

  OwnedDescriptor makeSocket() const {
    return OwnedDescriptor(socket(v6_.sin6_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  }
  sockaddr* address() { return reinterpret_cast<sockaddr*>(&v6_); }
  uint16_t number() const { return ntohs(v6_.sin6_port); }

  socklen_t length = sizeof(sockaddr_in6);

 private:
  // Both begin with the family and the port.
  union {
    sockaddr_in v4_;
    sockaddr_in6 v6_{};
  };
};

}  // namespace

OpenedPorts TcpPorts::open(const OpenPorts& request) {
  listeners_.clear();
  OpenedPorts opened;
  for (const Address& address : request.addresses) {
    TcpEnd end({address});
    const int listener = listeners_.emplace_back(end.makeSocket()).get();
    const bool listens = bind(listener, end.address(), end.length) == 0 && listen(listener, 4 * kMaxHosts) == 0 &&
                         getsockname(listener, end.address(), &end.length) == 0;
    opened.ports.push_back({address, listens ? end.number() : uint16_t{0}});
  }
  return opened;
}

CalledPorts callPorts(const CallPorts& request) {
  std::vector<OwnedDescriptor> sockets;
  std::vector<int> errors;
  for (const TcpPort& port : request.ports) {
    TcpEnd end(port);
    errors.push_back(connect(sockets.emplace_back(end.makeSocket()).get(), end.address(), end.length) == 0 ? 0 : errno);
  }
  CalledPorts called;
  const Time deadline = SteadyClock().now() + kCallTime;
  for (size_t at = 0; at < sockets.size(); at++) {
    int& error = errors[at];
    pollfd watch{sockets[at].get(), POLLOUT};
    socklen_t size = sizeof error;
    if (error == EINPROGRESS) {
      error = ETIMEDOUT;
      if (poll(&watch, 1, static_cast<int>(std::max(deadline - SteadyClock().now(), Duration{}) / 1ms)) == 1)
        getsockopt(watch.fd, SOL_SOCKET, SO_ERROR, &error, &size);
    }
    called.failures.push_back(error == 0 ? "" : errorText(error));
  }
  return called;
}

}  // namespace spark::cluster
