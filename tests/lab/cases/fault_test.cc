// Link faults that a job must survive, under load and while idle. Node 0 sends to node 1, and half B is the one to
// fail.
#include <optional>

#include "spark/text.h"
#include "tests/lab/cases/lab_test.h"
#include "tests/lab/cases/traffic.h"

namespace spark::lab {
namespace {

using Action = std::function<void(Lab&)>;

struct Fault {
  std::string name;
  Seconds longestStall;
  Action cause;
  Action mend;
  std::vector<Nic> survivors;                         // that must carry the job by RDMA meanwhile
  std::optional<std::string> alert;                   // part of what it must say; with none, it must say nothing
  std::string layout = "SubnetPerHalfWithStrictArp";  // so that each half is sure to be using its IPv4 address
};

Action setUp(int node, bool up) {
  return [=](Lab& lab) { lab.guest(node).setUp(kPort0B, up); };
}

Action drop(Nic nic, bool sent, bool received) {
  return [=](Lab& lab) {
    lab.guest(0).rewire(nic, [&](Attachment& attachment) {
      attachment.dropsSent = sent;
      attachment.dropsReceived = received;
    });
  };
}

Action onReceiver(const std::string& command) {
  return [=](Lab& lab) { lab.guest(1).run(command); };
}

// Gives both halves of the receiver these host numbers in their subnets, and no other IPv4 address.
Action readdress(const std::vector<int>& hosts) {
  std::string lines;
  for (Nic half : {kPort0A, kPort0B}) {
    lines += "address flush dev " + interfaceName(half) + " scope global\n";
    for (int host : hosts)
      lines += format("address add 192.168.%d.%d/24 dev %s\n", 100 + half, host, interfaceName(half).c_str());
  }
  return onReceiver("ip -batch - <<END\n" + lines + "END");
}

Action setPlugged(bool plugged) {
  return [=](Lab& lab) { lab.setPlugged(0, plugged); };
}

// A job that runs well on the second cable has no reason to return to the first, until the second goes.
void swapCables(Lab& lab) {
  lab.setPlugged(0, true);
  lab.setPlugged(1, false);
}

void nothing(Lab&) {}

std::vector<Fault> faults() {
  // A warning also names the halves that still work, but only the one at fault comes with its host.
  const std::string halfB = deviceName(kPort0B) + " of spark", netdevB = interfaceName(kPort0B);
  const std::vector<Nic> onlyA{kPort0A}, both{kPort0A, kPort0B};
  // Soft-RoCE fails the QPs of a netdev that goes down, however briefly.
  const Action blink = onReceiver("ip -batch - <<END\nlink set " + netdevB + " down\nlink set " + netdevB + " up\nEND");
  const Action dropNothing = drop(kPort0B, false, false);
  constexpr Seconds kNoStall = 250ms;  // a healthy connection has gaps too
  return {
      {"SendersHalfDown", 1s, setUp(0, false), setUp(0, true), onlyA, halfB},
      {"ReceiversHalfDown", 1s, setUp(1, false), setUp(1, true), onlyA, halfB},
      {"QpError", 1s, blink, nothing, onlyA, halfB},
      {"HalfDropsEverything", 2s, drop(kPort0B, true, true), dropNothing, onlyA, halfB},
      {"HalfDropsData", 2s, drop(kPort0B, true, false), dropNothing, onlyA, halfB},
      {"HalfDropsAcknowledgements", 2s, drop(kPort0B, false, true), dropNothing, onlyA, halfB},
      {"AddressesRemoved", 3s, readdress({}), readdress({11}), both, halfB},
      {"AddressesChanged", 3s, readdress({111}), nothing, both, halfB},
      {"AddressesAtAnotherGidIndex", 3s, readdress({111, 11}), nothing, both, halfB},
      {"OnlyCablePulled", 5s, setPlugged(false), setPlugged(true), {}, "Traffic now uses TCP to "},
      {"OneOfTwoCablesPulled", 5s, setPlugged(false), swapCables, {kPort1A, kPort1B}, halfB, "TwoCables"},
      {"ControlLinkReset", kNoStall, onReceiver("ss --kill --tcp state established | grep -q ':[0-9]'"), nothing, both},
      {"ManagementNetworkSilent", kNoStall, drop(kManagement, true, true), drop(kManagement, false, false), both},
  };
}

struct Variant {
  Fault fault;
  bool idle;
  bool socketsOnFailingHalf;

  std::string name() const {
    return fault.name + (idle ? "_Idle" : "_Loaded") + (socketsOnFailingHalf ? "_SocketsOnIt" : "");
  }
  friend void PrintTo(const Variant& variant, std::ostream* out) { *out << variant.name(); }
};

std::vector<Variant> variants() {
  std::vector<Variant> result;
  for (const Fault& fault : faults())
    for (bool idle : {false, true})
      for (bool socketsOnFailingHalf : {false, true}) result.push_back({fault, idle, socketsOnFailingHalf});
  return result;
}

class LinkFault : public LabTest, public testing::WithParamInterface<Variant> {};

TEST_P(LinkFault, LosesNothingAndMends) {
  const auto& [fault, idle, socketsOnFailingHalf] = GetParam();
  build(fault.layout);
  TrafficOptions options;
  if (socketsOnFailingHalf) options.environment["NCCL_SOCKET_IFNAME"] = interfaceName(kPort0B);
  Traffic traffic(lab(), options);
  traffic.go();
  traffic.waitUntilCarriedBy({kPort0A, kPort0B});
  EXPECT_EQ(traffic.alerts(), "");
  traffic.takeLongestStall();

  if (idle) traffic.rest();
  fault.cause(lab());
  if (idle) {
    std::this_thread::sleep_for(measuring() ? 2s : 500ms);
    traffic.go();
  }
  traffic.carry(3 * kMebibyte / 2, measuring() ? 3s : 0s);  // more than was in flight
  traffic.waitUntilCarriedBy(fault.survivors);
  if (const auto& alert = fault.alert) {
    EXPECT_TRUE(eventually([&] { return mentions(traffic.alerts(), *alert); })) << "nothing said " << *alert;
  }

  fault.mend(lab());
  const Stopwatch sinceMended;
  traffic.waitUntilCarriedBy({kPort0A, kPort0B});
  figureAtMost("both halves carry again after", sinceMended.elapsed().count(), 5, "s");
  traffic.carry(kMebibyte);
  figureAtMost("longest stall", traffic.takeLongestStall().count(), fault.longestStall.count(), "s");
  if (!fault.alert) {
    EXPECT_EQ(traffic.alerts(), "");
  }
  traffic.finish();
}

INSTANTIATE_TEST_SUITE_P(, LinkFault, testing::ValuesIn(variants()), [](const auto& row) { return row.param.name(); });

}  // namespace
}  // namespace spark::lab
