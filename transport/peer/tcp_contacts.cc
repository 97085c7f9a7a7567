#include "transport/peer/tcp_contacts.h"

#include <algorithm>
#include <functional>
#include <tuple>

namespace spark::inline peer {

std::vector<Address> TcpContacts::bestFirst() const {
  std::vector<Contact> contacts = remote_.contacts;
  // The one that worked before comes first, so that later connections do not wait for faster ones that are dead.
  std::ranges::stable_sort(contacts, std::greater(), [&](const Contact& of) {
    return std::tuple(!of.wireless, lastUsed_ && of.address == lastUsed_->address, of.speedMbps);
  });
  return addressesOf(contacts);
}

void TcpContacts::noteConnected(const Address& address) {
  const auto known = std::ranges::find(remote_.contacts, address, &Contact::address);
  lastUsed_ = known != remote_.contacts.end() ? *known : Contact{address, "another interface"};
}

}  // namespace spark::inline peer
