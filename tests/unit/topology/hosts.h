// Small builders of snapshots. None of their addresses is ever dialled.
#pragma once

#include <gtest/gtest.h>

#include "spark/text.h"
#include "topology/findings.h"
#include "topology/warning_line.h"

namespace spark::test {

using Names = std::vector<std::string>;

// A Spark's halves, in the order of its PCI addresses: link A or B, port 0 or 1.
enum Half : size_t { kA0, kA1, kB0, kB1 };

inline Address address(const std::string& text) { return Address::parse(text).value(); }

inline InterfaceAddress withPrefix(const std::string& cidr) {
  const size_t slash = cidr.find('/');
  return {address(cidr.substr(0, slash)), static_cast<uint8_t>(std::stoi(cidr.substr(slash + 1)))};
}

struct Node {
  HostSnapshot host;
  Settings settings;

  // With port 0 up, and MAC-derived link-local addresses only.
  static Node spark(int number) {
    Node node = bare(number);
    const std::array<const char*, 4> names = {"p1s0f0", "p1s0f1", "P2p1s0f0", "P2p1s0f1"};
    for (size_t at = 0; at < names.size(); ++at) {
      HalfInfo& half = node.addHalf(std::string("roce") + names[at], format("%04zu:01:00.%zu", at / 2 * 2, at % 2));
      half.switchId = format("switch%d", number);
      half.portName = format("p%zu", at % 2);
    }
    return node.setUp(kA1, false).setUp(kB1, false);
  }

  // Separate cards of one half each.
  static Node server(int number, int cards, uint32_t lanes) {
    Node node = bare(number);
    for (int card = 0; card < cards; ++card) {
      HalfInfo& half = node.addHalf(format("mlx5_%d", card), format("0000:%02x:00.0", card + 1));
      half.systemImageGuid = half.nodeGuid;
      half.pcieWidth = lanes;
    }
    return node;
  }

  static Node bare(int number) { return {{.name = format("spark%d", number), .bootId = format("%d", number)}, {}}; }

  HalfInfo& addHalf(const std::string& name, const std::string& pciAddress) {
    const uint64_t card = std::stoul(host.bootId) << 8;
    const size_t at = host.halves.size();
    const Interface& interface = addInterface(name.starts_with("roce") ? "en" + name.substr(4) : format("ens%zu", at));
    host.halves.push_back({.name = name,
                           .nodeGuid = card + at,
                           .systemImageGuid = card,
                           .pciAddress = pciAddress,
                           .pcieGts = 32,
                           .pcieWidth = 4,
                           .interface = interface.name,
                           .state = HalfInfo::State::kActive,
                           .mtu = 4096,
                           .wireMbps = 200000});
    give(at, format("fe80::%s:ff:fe00:%zu/64", host.bootId.c_str(), at));
    return host.halves.back();
  }

  Interface& addInterface(const std::string& name, Interface::Kind kind = Interface::Kind::kWired,
                          const Names& cidrs = {}) {
    host.interfaces.push_back(
        {.name = name, .index = static_cast<uint32_t>(host.interfaces.size() + 1), .kind = kind, .up = true});
    for (const std::string& cidr : cidrs) host.interfaces.back().addresses.push_back(withPrefix(cidr));
    return host.interfaces.back();
  }

  // An address, and the two GIDs that a ConnectX makes of it.
  Node& give(size_t half, const std::string& cidr, uint16_t vlan = 0) {
    Interface& interface = vlan == 0 ? host.interfaces[half] : addInterface(format("vlan%d.%zu", vlan, half));
    interface.vlan = vlan;
    interface.addresses.push_back(withPrefix(cidr));
    std::vector<GidEntry>& gids = host.halves[half].gids;
    for (const GidType type : {GidType::kRoceV1, GidType::kRoceV2})
      gids.push_back({static_cast<uint32_t>(gids.size()), {withPrefix(cidr).address, type}, interface.index});
    return *this;
  }

  Node& subnetPerHalf() {
    return give(kA0, "192.168.100." + host.bootId + "/24").give(kB0, "192.168.101." + host.bootId + "/24");
  }

  Node& oneSubnet() {
    return give(kA0, "192.168.100." + host.bootId + "/24").give(kB0, "192.168.100.10" + host.bootId + "/24");
  }

  Node& setUp(size_t half, bool up) {
    host.halves[half].state = up ? HalfInfo::State::kActive : HalfInfo::State::kDown;
    host.interfaces[half].up = up;
    return *this;
  }

  Node& bothPorts() { return setUp(kA1, true).setUp(kB1, true); }
  Node& otherPort() { return bothPorts().setUp(kA0, false).setUp(kB0, false); }

  // The MAC-derived GIDs stay.
  Node& withoutIpv6() {
    for (Interface& interface : host.interfaces)
      std::erase_if(interface.addresses, [](const InterfaceAddress& owned) { return !owned.address.isV4(); });
    return *this;
  }

  Node& infiniBand() {
    for (HalfInfo& half : host.halves) {
      half.infiniBand = true;
      half.lid = static_cast<uint16_t>(half.nodeGuid);
      half.gids = {{0, {half.gids[0].gid.address, GidType::kInfiniBand}}};
    }
    return *this;
  }

  Node& mtu(uint32_t bytes) {
    for (HalfInfo& half : host.halves) half.mtu = bytes;
    return *this;
  }

  Node& hcaList(const std::string& list) {
    settings.ibHca = list;
    return *this;
  }

  Node& pin(int index) {
    settings.gidIndex = index;
    return *this;
  }

  HalfKey key(size_t half) const { return host.halves[half].key(); }
  HostSummary summary() const { return summarize(host, settings); }
  operator HostSummary() const { return summary(); }
};

// "A0-B1", for a path between Sparks.
inline std::string halvesOf(const Candidate& path) {
  const std::array<std::string, 4> names = {"A0", "A1", "B0", "B1"};
  return names.at(path.local.half & 0xff) + "-" + names.at(path.remote.half & 0xff);
}

template <typename Test>
std::vector<Candidate> candidatesThat(const HostSummary& local, const HostSummary& remote, Test test) {
  std::vector<Candidate> candidates = findCandidates(local, remote);
  std::erase_if(candidates, [&](const Candidate& candidate) { return !test(candidate); });
  return candidates;
}

// Those between the halves that a test's cables join.
inline std::vector<Candidate> between(const HostSummary& local, const HostSummary& remote, const Names& halves) {
  return candidatesThat(local, remote, [&](const Candidate& candidate) {
    return std::find(halves.begin(), halves.end(), halvesOf(candidate)) != halves.end();
  });
}

inline testing::AssertionResult says(const std::string& text, const Names& phrases) {
  for (const std::string& phrase : phrases)
    if (text.find(phrase) == std::string::npos)
      return testing::AssertionFailure() << "no '" << phrase << "' in: " << text;
  return testing::AssertionSuccess();
}

inline Names seriousLines(const std::vector<Finding>& findings) {
  Names lines;
  for (const Finding& finding : findings)
    if (finding.serious()) lines.push_back(lineOf(finding.warning()));
  return lines;
}

inline testing::AssertionResult oneSerious(const std::vector<Finding>& findings, const Names& phrases) {
  const Names lines = seriousLines(findings);
  if (lines.size() != 1) return testing::AssertionFailure() << lines.size() << " serious: " << join(lines, "\n");
  return says(lines[0], phrases);
}

}  // namespace spark::test
