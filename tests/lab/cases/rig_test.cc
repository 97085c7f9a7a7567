// The rig itself, without the plugin: a fault that did nothing would let every other case pass.
#include "spark/text.h"
#include "tests/lab/cases/lab_test.h"

namespace spark::lab {
namespace {

class Rig : public LabTest {
 protected:
  void SetUp() override { build("SubnetPerHalfWithStrictArp"); }

  // From half A of guest 0 to that of guest 1. Only a success needs time to be believed.
  static bool pings(bool expected, int bytes = 56) {
    const std::string ping = format("busybox ping -c 1 -W %d -s %d 192.168.100.11", expected ? 30 : 1, bytes);
    return guest(0).start(ping).wait().status == 0;
  }

  static void spoil(const Attachment& spoilt) {
    guest(0).rewire(kPort0A, [&](Attachment& attachment) { attachment = spoilt; });
  }
};

TEST_F(Rig, CountsEachHalfsOwnBytes) {
  constexpr uint64_t kBytes = 8000;
  const Counters before = guest(1).counters();
  ASSERT_TRUE(pings(true, kBytes));
  const Counters moved = guest(1).counters() - before;
  EXPECT_GT(std::min(moved.sent[kPort0A], moved.received[kPort0A]), kBytes);
  EXPECT_LT(std::max(moved.sent[kPort0B], moved.received[kPort0B]), kBytes);
  EXPECT_EQ(guest(0).run("ip route show default; ip -6 route show default"), "");
}

// Each reading lies between two of the host's, so a busy host only widens the bounds.
TEST_F(Rig, KeepsTheHostsTime) {
  for (int node : {0, 1}) {
    const auto uptime = [&] { return std::stod(guest(node).run("read -r up _ </proc/uptime; echo $up")); };
    const Stopwatch outer;
    const double first = uptime();
    const Stopwatch inner;
    std::this_thread::sleep_for(1s);
    const double least = inner.elapsed().count();
    const double passed = uptime() - first;
    EXPECT_GT(passed, 0.97 * least);
    EXPECT_LT(passed, 1.03 * outer.elapsed().count());
  }
}

TEST_F(Rig, DropsWhatItIsToldTo) {
  spoil({.wire = 0, .mtu = 1500});
  EXPECT_TRUE(pings(true, 1472));
  EXPECT_FALSE(pings(false, 1473));
  spoil({.wire = 0, .dropsSent = true});
  EXPECT_FALSE(pings(false));
  spoil({.wire = 0, .dropsReceived = true});
  EXPECT_FALSE(pings(false));
  spoil({.wire = 0});
  EXPECT_TRUE(pings(true));
  lab().setPlugged(0, false);
  EXPECT_FALSE(pings(false));
}

TEST_F(Rig, PassesTheVerbsConformanceSuite) {
  const Environment devices{{"SPARK_CONFORMANCE_DEVICES", deviceName(kPort0A) + "," + deviceName(kPort0B)}};
  EXPECT_TRUE(
      mentions(guest(0).start(shellCommand(devices, {LAB_CONFORMANCE})).succeed(3 * kPatience), "[       OK ]"));
}

}  // namespace
}  // namespace spark::lab
