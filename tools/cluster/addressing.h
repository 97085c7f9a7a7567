// Addresses for bare halves. A host on its own can only guess a subnet, and the probes show which half it faces.
#pragma once

#include "tools/cluster/cabling.h"

namespace spark::cluster {

// An IP address that is in use and is not link-local IPv6.
bool isConfigured(const GidSummary& entry);

// One plan for the whole cluster, so that ports which reach each other come to the same subnets, and others do not.
class AddressPlan {
 public:
  AddressPlan(const Survey& survey, const Cabling& cabling);

  // Rewrites the remedy of that host's `half-without-address`, unless none of its halves reaches another host.
  void mend(size_t host, Diagnosed& finding) const;

 private:
  struct Half {
    PortId port;
    size_t side = 0;      // its place among the halves of its port
    HalfSummary summary;  // with the address that it has been given
    bool bare = false;
    bool linkLocal = false;
    std::string given;  // with its prefix length
  };

  // Whose subnet a half may join, best first.
  enum class Match : uint8_t {
    kSameSide,   // that of the like half, if this host is not in it yet
    kOtherSide,  // that of any half, if this host is not in it yet
    kShared,     // one that the far end has on several halves
  };

  bool joinFacedSubnet(Half& half, Match match);
  void openSubnet(Half& half);
  bool give(Half& half, Address subnet, uint8_t prefixLength);
  bool isInSubnet(size_t host, const GidSummary& entry) const;

  const Survey& survey_;
  const Cabling& cabling_;
  std::vector<Half> halves_;             // that are up, on Ethernet
  std::vector<InterfaceAddress> taken_;  // IPv4, on any interface of any host
};

}  // namespace spark::cluster
