// Phrases that several messages share.
#pragma once

#include <string>
#include <vector>

#include "topology/findings.h"

namespace spark::inline topology {

// Of an obstacle or advice from a peer.
inline constexpr size_t kMaxAdviceLength = 400;

inline constexpr const char* kArpFluxRemedy =
    "give each half a subnet of its own, or set net.ipv4.conf.all.arp_ignore=1 and arp_announce=2 on every host";

inline constexpr const char* kCheckTheCable = "check the cable, the link and the addresses on both hosts";
inline constexpr const char* kSizeMismatchFix =
    "check that all ranks call the same collectives with the same sizes and NCCL settings";

// Printable, and cut short with "..." past `limit` characters.
std::string bounded(const std::string& text, size_t limit);

std::string hostName(const HostSummary& host);
std::string halfName(const HostSummary& host, HalfKey half);
// With its verbs port, where that is not the first: mlx4_0:2.
std::string halfName(const HalfInfo& half);
// "spark1 and spark2"
std::string pairName(const HostSummary& first, const HostSummary& second);
// "rocep1s0f0 on spark1"
std::string halfOnHost(const HostSummary& host, HalfKey half);
// "rocep1s0f0 of spark1"
std::string halfOfHost(const HostSummary& host, HalfKey half);

// "the profile that ends in 1a2b3c4d", as its text ends in its checksum.
std::string profileName(uint32_t checksum);

// "a, b and 3 more"
std::string listSome(std::vector<std::string> items, size_t limit);
// "2.5 Gb/s"
std::string speedText(uint64_t mbps);
const char* gidTypeName(GidType type);
// "got no answer"
std::string failureText(const FailedProbe& probe);

// The percentage of the wire that carries payload, in full RoCE v2 packets over IPv4.
double wireEfficiency(uint32_t mtu);
// "data fills 92.6% of the link instead of 98.0%"
std::string mtuCost(uint32_t mtu, uint32_t possibleMtu);

}  // namespace spark::inline topology
