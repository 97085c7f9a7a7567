// The private networks that this host depends on. A half that took one of them would cut the host off from it.
#include <bit>
#include <sstream>

#include "tools/host/readers.h"
#include "topology/files.h"
#include "topology/subnets.h"

namespace spark::inline tools {

std::vector<InterfaceAddress> readNetworksInUse(const std::string& root) {
  constexpr size_t kMostNetworks = 256;
  constexpr int kLongestPrefix = 24;
  std::vector<InterfaceAddress> networks;
  const auto add = [&](Address address, int prefixLength) {
    const uint8_t* octets = &address.bytes[Address::kV4Offset];
    const bool isPrivate =
        octets[0] == 10 || (octets[0] == 172 && octets[1] >> 4 == 1) || (octets[0] == 192 && octets[1] == 168);
    address.bytes.back() = 0;
    const InterfaceAddress network{address, static_cast<uint8_t>(std::min(prefixLength, kLongestPrefix))};
    if (address.isV4() && isPrivate && networks.size() < kMostNetworks && std::ranges::count(networks, network) == 0)
      networks.push_back(network);
  };

  // Both tables give an address as the hexadecimal of its bytes in memory.
  uint32_t address = 0;
  uint32_t mask = 0;
  for (const std::string& line : splitLines(readText(root + "/proc/net/route")))
    if (std::sscanf(line.c_str(), "%*s %x %*x %*x %*d %*d %*d %x", &address, &mask) == 2)
      add(Address::fromV4(&address), std::popcount(mask));
  // A connection within our own subnet outlives the address. While that is there, its interface shows the subnet.
  uint32_t own = 0;
  for (const std::string& line : splitLines(readText(root + "/proc/net/tcp")))
    if (std::sscanf(line.c_str(), "%*d: %x:%*x %x", &own, &address) == 2 &&
        commonPrefix(Address::fromV4(&own), Address::fromV4(&address)) < kLongestPrefix)
      add(Address::fromV4(&address), 32);
  for (const char* path : {"/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"})
    for (const std::string& line : splitLines(readText(root + path))) {
      std::string key, value;
      std::istringstream(line) >> key >> value;
      if (const std::optional<Address> server = Address::parse(value); server && key == "nameserver") add(*server, 32);
    }
  return networks;
}

}  // namespace spark::inline tools
