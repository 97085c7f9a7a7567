#include "topology/wording.h"

#include "spark/text.h"

namespace spark::inline topology {
namespace {

constexpr size_t kMaxNameLength = 64;

}  // namespace

std::string bounded(const std::string& text, size_t limit) {
  return printable(text.size() <= limit ? text : text.substr(0, limit) + "...");
}

std::string hostName(const HostSummary& host) { return bounded(host.name, kMaxNameLength); }

std::string halfName(const HostSummary& host, HalfKey half) {
  const HalfSummary* found = host.find(half);
  return found ? bounded(found->name, kMaxNameLength) : "a device that has disappeared";
}

std::string halfName(const HalfInfo& half) {
  return half.portNumber > 1 ? format("%s:%d", half.name.c_str(), half.portNumber) : half.name;
}

std::string pairName(const HostSummary& first, const HostSummary& second) {
  if (first.hostId == second.hostId && first.name == second.name) return "two processes on " + hostName(first);
  return hostName(first) + " and " + hostName(second);
}

std::string halfOnHost(const HostSummary& host, HalfKey half) { return halfName(host, half) + " on " + hostName(host); }

std::string halfOfHost(const HostSummary& host, HalfKey half) { return halfName(host, half) + " of " + hostName(host); }

std::string profileName(uint32_t checksum) { return format("the profile that ends in %08x", checksum); }

std::string listSome(std::vector<std::string> items, size_t limit) {
  if (items.size() <= limit) return join(items, ", ");
  const size_t more = items.size() - limit;
  items.resize(limit);
  return join(items, ", ") + format(" and %zu more", more);
}

std::string speedText(uint64_t mbps) { return format("%g Gb/s", static_cast<double>(mbps) / 1000); }

const char* gidTypeName(GidType type) {
  if (type == GidType::kInfiniBand) return "InfiniBand";
  return type == GidType::kRoceV1 ? "RoCE v1" : "RoCE v2";
}

std::string failureText(const FailedProbe& probe) {
  switch (probe.cause) {
    case FailedProbe::Cause::kNoNeighbour: return "found no neighbour at that address";
    case FailedProbe::Cause::kNoRoute: return "had no route";
    case FailedProbe::Cause::kNoAnswer: return "got no answer";
    case FailedProbe::Cause::kNoMemory: return "could not pin memory";
    case FailedProbe::Cause::kShortage: return "could not be made";
    case FailedProbe::Cause::kQpError:
    case FailedProbe::Cause::kOther: break;
  }
  return probe.detail.empty() ? "failed" : "failed (" + bounded(probe.detail, 80) + ")";
}

double wireEfficiency(uint32_t mtu) {
  constexpr double kOverheadBytes = 82;  // gap, preamble, Ethernet, IPv4, UDP and RoCE headers, and both checksums
  return 100.0 * mtu / (mtu + kOverheadBytes);
}

std::string mtuCost(uint32_t mtu, uint32_t possibleMtu) {
  return format("data fills %.1f%% of the link instead of %.1f%%", wireEfficiency(mtu), wireEfficiency(possibleMtu));
}

}  // namespace spark::inline topology
