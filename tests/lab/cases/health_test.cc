// Paths that come late, come back or work badly, and peers that die, freeze or are merely slow.
#include <signal.h>

#include <algorithm>

#include "tests/lab/cases/lab_test.h"
#include "tests/lab/cases/traffic.h"

namespace spark::lab {
namespace {

class Health : public LabTest {
 protected:
  void SetUp() override { build("SubnetPerHalf"); }

  static void load(Traffic& traffic) {
    traffic.go();
    traffic.waitUntilCarriedBy({kPort0A, kPort0B});
  }

  static Seconds timeUntilSaid(const Job& end, const std::string& part) {
    const Stopwatch watch;
    EXPECT_TRUE(eventually([&] { return mentions(end.transcript().errors, part); })) << "nothing named " << part;
    return watch.elapsed();
  }

  // Not just the half's name, which is also in a warning that blames the other and says what still works.
  static void expectOneOf(Traffic& traffic, const std::vector<std::string>& findings) {
    const auto said = [&](const std::string& finding) { return mentions(traffic.alerts(), finding); };
    EXPECT_TRUE(eventually([&] { return std::any_of(findings.begin(), findings.end(), said); }));
    traffic.carry(kMebibyte);
  }

  const std::string halfB_ = deviceName(kPort0B);
};

TEST_F(Health, AHalfRejoinsEveryTime) {
  Traffic traffic(lab(), {.connections = 2, .bothWays = true});
  load(traffic);
  for (int round = 0; round < 4; ++round) {
    guest(round % 2).setUp(kPort0B, false);
    traffic.carry(3 * kMebibyte);
    guest(round % 2).setUp(kPort0B, true);
    traffic.waitUntilCarriedBy({kPort0A, kPort0B});
  }
  traffic.finish();
}

TEST_F(Health, APortThatComesUpLateIsUsed) {
  build("TwoCables");
  lab().setPlugged(1, false);
  ASSERT_TRUE(
      eventually([] { return mentions(guest(0).run("rdma link show " + deviceName(kPort1B) + "/1"), "DOWN"); }));
  Traffic traffic(lab());
  load(traffic);
  lab().setPlugged(1, true);
  lab().setPlugged(0, false);
  traffic.waitUntilCarriedBy({kPort1A, kPort1B});
  traffic.finish();
}

TEST_F(Health, NoPathAtAllEndsInAnErrorAfterTheTimeout) {
  Traffic traffic(lab(), {.environment = {{"NCCL_SPARK_TCP_FALLBACK", "never"}, {"NCCL_SPARK_RECOVERY_TIMEOUT", "2"}}});
  load(traffic);
  lab().setPlugged(0, false);
  for (const Job* end : {&traffic.sender(), &traffic.receiver()}) EXPECT_EQ(end->wait().status, 1);
  EXPECT_TRUE(mentions(traffic.alerts(), "NCCL_SPARK_RECOVERY_TIMEOUT"));
}

TEST_F(Health, ADeadPeerIsNamed) {
  Traffic traffic(lab());
  load(traffic);
  traffic.receiver().signal(SIGKILL);
  figureAtMost("named after", timeUntilSaid(traffic.sender(), guest(1).hostName() + " has died").count(), 2, "s");
  EXPECT_EQ(traffic.sender().wait().status, 1);
}

TEST_F(Health, AFrozenHostIsNamedAndLosesNothing) {
  Traffic traffic(lab());
  load(traffic);
  guest(1).setFrozen(true);
  figureAtMost("named after", timeUntilSaid(traffic.sender(), guest(1).hostName()).count(), 10, "s");
  timeUntilSaid(traffic.sender(), "That host may have frozen");
  guest(1).setFrozen(false);
  traffic.waitUntilCarriedBy({kPort0A, kPort0B});
  traffic.finish();
}

TEST_F(Health, AStoppedPeerIsNotDead) {
  Traffic traffic(lab(), {.bothWays = true, .environment = {{"NCCL_SPARK_RECOVERY_TIMEOUT", "2"}}});
  load(traffic);
  traffic.receiver().signal(SIGSTOP);
  std::this_thread::sleep_for(30s);
  traffic.receiver().signal(SIGCONT);
  traffic.carry(2 * kMebibyte);
  traffic.finish();
  EXPECT_EQ(traffic.alerts(), "");
}

TEST_F(Health, AHalfThatLosesMostPacketsIsNamed) {
  Traffic traffic(lab());
  load(traffic);
  guest(0).rewire(kPort0B, [](Attachment& attachment) { attachment.loss = 0.75; });
  // So much loss may also end the path, or only slow it.
  expectOneOf(traffic, {halfB_ + " is losing packets", halfB_ + " of spark", " over " + halfB_});
}

TEST_F(Health, AHalfAtAnEighthOfItsSpeedIsNamed) {
  Traffic traffic(lab());
  load(traffic);
  guest(0).shape(kPort0B, kHalfMbps / 8);
  expectOneOf(traffic, {"the path to " + guest(1).hostName() + " over " + halfB_});
}

}  // namespace
}  // namespace spark::lab
