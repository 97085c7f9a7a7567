// Addresses for bare halves. The probes show which half each faces. Where they do not, a subnet is guessed.
#pragma once

#include "tools/cluster/cabling.h"

namespace spark::cluster {

// An IP address that is in use and is not link-local IPv6.
bool isConfigured(const GidSummary& entry);

// One plan for the whole cluster, so that ports which reach each other come to the same subnets, and others do not.
class AddressPlan {
 public:
  AddressPlan(const Survey& survey, const Cabling& cabling);

  // A cluster of one. Two hosts that each guess come to the same subnets, with different addresses in them.
  static AddressPlan guessFor(const Examination& host);

  // For those of the subjects that are bare halves.
  std::vector<Change> changesFor(const std::vector<Subject>& subjects) const;

 private:
  struct Half {
    PortId port;
    Subject subject;
    std::string interface;
    size_t side = 0;      // its place among the halves of its port
    HalfSummary summary;  // with the address that it has been given
    bool bare = false;
    std::vector<PortId> faced;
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

  std::vector<HostSummary> hosts_;
  std::vector<int> hostNumbers_;
  std::vector<Half> halves_;             // that are up, on Ethernet
  std::vector<InterfaceAddress> taken_;  // IPv4, on any interface of any host, or behind its routers
};

}  // namespace spark::cluster
