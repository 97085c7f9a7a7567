// What peers tell each other about their hosts. A summary from a peer is bounded but otherwise untrusted.
#pragma once

#include <string>
#include <vector>

#include "spark/settings.h"
#include "topology/snapshot.h"

namespace spark::inline topology {

inline constexpr size_t kMaxHalves = 16;
inline constexpr size_t kMaxGidsPerHalf = 32;
inline constexpr size_t kMaxContacts = 32;

struct GidSummary {
  Gid gid;
  uint8_t prefixLength = 0;  // in its own family; 0 if its interface cannot be seen
  bool assigned = true;      // false if its interface is seen not to own the address, or not yet
  bool pinned = false;       // at NCCL_IB_GID_INDEX; with an address of zeros if that entry is empty
  uint16_t vlan = 0;

  bool operator==(const GidSummary&) const = default;
};

struct HalfSummary {
  HalfKey key = 0;
  std::string name;
  uint8_t port = 0;       // equal for the halves of one port
  uint8_t link = 0;       // equal for halves behind one PCIe link
  uint32_t linkMbps = 0;  // what that link carries; a Spark's figure if unknown
  uint32_t wireMbps = 0;
  bool up = false;
  bool listed = true;  // by NCCL_IB_HCA; true for all if the list names no half that is up
  bool infiniBand = false;
  uint16_t mtu = 0;
  uint16_t lid = 0;
  std::vector<GidSummary> gids;

  bool operator==(const HalfSummary&) const = default;
};

// An address on which the host can be dialled.
struct Contact {
  Address address;
  std::string interface;
  uint32_t speedMbps = 0;  // a guess where the interface reports none
  bool wireless = false;

  bool operator==(const Contact&) const = default;
};

std::vector<Address> addressesOf(const std::vector<Contact>& contacts);

struct HostSummary {
  std::string name;                 // NCCL_HOSTID if set, else the host name
  uint64_t hostId = 0;              // equal for processes that NCCL takes to share a host
  std::vector<HalfSummary> halves;  // none under NCCL_IB_DISABLE
  std::vector<Contact> contacts;    // best for a control link first; loopback alone under NCCL_SOCKET_IFNAME=lo
  std::string obstacle;             // why this host can use no RDMA at all, with the remedy; or empty
  std::string memlockAdvice;        // cause and remedy should pinning fail; empty if no limit applies
  bool ibDisable = false;
  TcpFallback tcpFallback = TcpFallback::kAuto;

  const HalfSummary* find(HalfKey key) const;
  int portsUp() const;
  bool operator==(const HostSummary&) const = default;
};

// Keeps within the limits above, dropping the least useful entries.
HostSummary summarize(const HostSnapshot& host, const Settings& settings);

}  // namespace spark::inline topology
