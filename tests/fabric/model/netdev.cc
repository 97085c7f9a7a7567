#include <stdexcept>

#include "tests/fabric/model/fabric.h"

namespace spark::fabric {
namespace {

InterfaceAddress parseAddress(const std::string& text) {
  const size_t slash = text.find('/');
  const std::optional<Address> address = Address::parse(text.substr(0, slash));
  if (!address) throw std::invalid_argument("not an address: " + text);
  const int usualPrefix = address->isV4() ? 24 : 64;
  return {*address, static_cast<uint8_t>(slash == std::string::npos ? usualPrefix : std::stoi(text.substr(slash + 1)))};
}

bool inSubnet(const InterfaceAddress& own, const Address& other) {
  if (own.address.isV4() != other.isV4()) return false;
  const int bits = own.prefixLength + (other.isV4() ? 96 : 0);
  const int whole = bits / 8;
  if (!std::equal(other.bytes.begin(), other.bytes.begin() + whole, own.address.bytes.begin())) return false;
  return bits % 8 == 0 || (own.address.bytes[whole] ^ other.bytes[whole]) >> (8 - bits % 8) == 0;
}

}  // namespace

void Netdev::addAddress(const std::string& address) {
  info_.addresses.push_back(parseAddress(address));
  node.fabric.changed();
}

void Netdev::removeAddress(const std::string& address) {
  const Address unwanted = parseAddress(address).address;
  std::erase_if(info_.addresses, [&](const InterfaceAddress& own) { return own.address == unwanted; });
  node.fabric.changed();
}

void Netdev::setAddresses(const std::vector<std::string>& addresses) {
  std::erase_if(info_.addresses, [](const InterfaceAddress& own) { return !own.address.isV6LinkLocal(); });
  node.fabric.changed();
  for (const std::string& address : addresses) addAddress(address);
}

void Netdev::setLinkLocal(LinkLocal mode) {
  std::erase_if(info_.addresses, [](const InterfaceAddress& own) { return own.address.isV6LinkLocal(); });
  Address address = half->defaultGid();
  if (mode == LinkLocal::kStablePrivacy) {
    Random secret(node.index * 16 + half->index);
    for (size_t i = 8; i < address.bytes.size(); ++i) address.bytes[i] = secret.next();
  }
  if (mode != LinkLocal::kNone) info_.addresses.push_back({address, 64});
  node.fabric.changed();
}

void Netdev::setMtu(uint32_t mtu) {
  info_.mtu = mtu;
  node.fabric.changed();
}

void Netdev::setUp(bool up) {
  info_.up = up;
  node.fabric.changed();
}

void Netdev::setFirewalled(bool firewalled) {
  firewalled_ = firewalled;
  node.fabric.changed();
}

Interface Netdev::describe() const {
  Interface result = info_;
  result.up = running();
  if (half) result.speedMbps = result.up ? half->port.wireMbps : 0;
  std::erase_if(result.addresses, [&](const InterfaceAddress& own) { return !owns(own.address); });
  return result;
}

bool Netdev::exists() const { return !half || node.devicesPresent(); }

bool Netdev::enabled() const { return exists() && info_.up && (!half || half->netdev->info_.up); }

bool Netdev::running() const { return enabled() && (!half || half->active()); }

// Linux keeps the IPv4 addresses of an interface that is set down, and drops the IPv6 ones.
bool Netdev::owns(const Address& address) const {
  const auto matches = [&](const InterfaceAddress& own) { return own.address == address; };
  return std::any_of(info_.addresses.begin(), info_.addresses.end(), matches) &&
         (address.isV4() ? exists() : enabled());
}

std::optional<Address> Netdev::addressNear(const Address& address) const {
  for (const InterfaceAddress& own : info_.addresses)
    if (inSubnet(own, address)) return own.address;
  return std::nullopt;
}

}  // namespace spark::fabric
