// An unmodified NCCL, one rank in each guest, moving checked collectives through the shipped library.
#include <cstdio>
#include <regex>

#include "spark/text.h"
#include "tests/lab/cases/nccl_ranks.h"
#include "tests/lab/cases/traffic.h"

namespace spark::lab {
namespace {

class RealNccl : public NcclRanks {
 protected:
  // A ring sends to one neighbour, through whichever port faces it.
  void expectBothLinksOfEveryRank() {
    for (int rank = 0; rank < std::ssize(ranks()); ++rank) {
      const auto sent = sentBy(rank);
      EXPECT_GT(shareOf(kPort0A, sent) + shareOf(kPort1A, sent), 0.4) << "rank " << rank;
      EXPECT_GT(shareOf(kPort0B, sent) + shareOf(kPort1B, sent), 0.4) << "rank " << rank;
    }
  }

  template <typename Condition>
  void await(const char* what, Condition holds) {
    const auto failed = [&] { return !ranks()[0].running() || !ranks()[1].running(); };
    if (!eventually([&] { return failed() || holds(); }, kJobPatience) || failed())
      throw std::runtime_error(format("the job failed or stuck before %s", what));
  }

  // Two rounds, since one may have been nearly over.
  void awaitRounds(const char* what) {
    const auto rounds = [&] {
      const std::string output = ranks()[0].transcript().output;
      const std::string mark = "progress round=";
      const size_t last = output.rfind(mark);
      return last == std::string::npos ? 0 : std::atoi(output.c_str() + last + mark.size());
    };
    await(what, [&, wanted = rounds() + 2] { return rounds() >= wanted; });
  }

  void awaitBothHalves(const char* what) {
    for (Nic half : {kPort0A, kPort0B}) {
      guest(0).takeDelivered(half);
      uint64_t bytes = 0;
      await(what, [&] { return (bytes += guest(0).takeDelivered(half).rdmaBytes) > 512 << 10; });
    }
  }

  // Waits until `spark-net top` shows it, wherever its lines break, and returns that frame.
  std::string awaitOnTop(const char* what, const std::string& pattern) {
    std::string frame;
    await(what, [&] {
      frame = guest(0).start(shellCommand({}, {SPARK_NET_COMMAND, "top"})).wait().output;
      return std::regex_search(std::regex_replace(frame, std::regex("\\s+"), " "), std::regex(pattern));
    });
    if (full()) std::printf("%s\n", frame.c_str());
    return frame;
  }
};

TEST_F(RealNccl, SplitsCollectivesEvenlyBetweenTheHalves) {
  build("SubnetPerHalf");
  start({"create", "all-reduce=8,64K,8M", "send-receive=8,4M", "destroy"});
  expectPass();
  expectEvenHalves();
  EXPECT_EQ(alerts(), "");
}

TEST_F(RealNccl, DoesTheSameThroughItsV8Shim) {
  build("SubnetPerHalf");
  start({"--net-abi", "8", "create", "all-reduce=8,64K,8M", "send-receive=8,4M", "destroy"});
  expectPass();
  expectEvenHalves();
  EXPECT_EQ(alerts(), "");
}

TEST_F(RealNccl, RunsTheForumRecipeOnBothHalves) {
  build("ForumRecipe");
  start({"create", "all-reduce=8,8M", "destroy"});
  expectPass();
  expectEvenHalves();
}

TEST_F(RealNccl, OutlivesAHalfAndACableAndTakesBothBack) {
  build("SubnetPerHalf");
  guest(0).run("rm -f /run/enough");
  start({"--until-file", "/run/enough", "create", "repeat=1M", "destroy"});
  awaitRounds("its first rounds");
  const std::string rowOfB = deviceName(kPort0B) + " -> \\w+ +";
  awaitOnTop("top showed traffic on the half", rowOfB + "in-use +sent [1-9]");
  guest(1).setUp(kPort0B, false);
  awaitOnTop("top showed it lost", rowOfB + "lost +sent 0 B/s");
  awaitRounds("going on with one half");
  lab().setPlugged(0, false);
  awaitRounds("going on over TCP");
  EXPECT_TRUE(mentions(alerts(), deviceName(kPort0B)));
  EXPECT_TRUE(mentions(alerts(), "TCP"));
  lab().setPlugged(0, true);
  guest(1).setUp(kPort0B, true);
  awaitBothHalves("both halves had returned");
  EXPECT_FALSE(mentions(awaitOnTop("top showed it back", rowOfB + "in-use +sent [1-9]"), " 0 recoveries"));
  guest(0).run("touch /run/enough");
  expectPass();
}

TEST_F(RealNccl, RunsOnATriangleWithoutTcp) {
  build("Triangle");
  start({"create", "all-reduce=8,32K,64K,128K,512K,512K,512K", "send-receive=256K", "destroy"});
  expectPass();
  expectBothLinksOfEveryRank();
  EXPECT_EQ(alerts(), "");
}

TEST_F(RealNccl, RunsOnARingOf4WithoutTcp) {
  build("RingOf4");
  start({"create", "all-reduce=8,32K,64K,128K,512K,512K,512K", "destroy"});
  expectPass();
  expectBothLinksOfEveryRank();
  EXPECT_EQ(alerts(), "");
}

// Its all-to-all joins every pair, with the ranks in between as the only routers.
TEST_F(RealNccl, RunsATreeAndAnAllToAllAcrossARingOf4ByRelay) {
  layouts::Layout ring = layouts::named("RingOf4");
  for (layouts::Node& node : ring.nodes) node.environment["NCCL_ALGO"] = "Tree";
  lab().build(ring);
  start({"create", "all-to-all=4,512K", "all-reduce=8,256K", "destroy"});
  expectPass();
  EXPECT_EQ(alerts(), "");
  for (int rank = 0; rank < 4; ++rank) EXPECT_LT(sentBy(rank)[kManagement], kMebibyte / 2) << "rank " << rank;
}

TEST_F(RealNccl, OnARingOf4GoesTheOtherWayRoundAPulledCableAndTakesItBack) {
  build("RingOf4");
  guest(0).run("rm -f /run/enough");
  start({"--until-file", "/run/enough", "create", "repeat=64K", "destroy"});
  awaitRounds("its first rounds");
  const Stopwatch healthy;
  awaitRounds("two more");
  const Seconds usual = healthy.elapsed();

  lab().setPlugged(0, false);
  const Stopwatch sincePulled;
  awaitRounds("going on without the cable");
  figureAtMost("stall", (sincePulled.elapsed() - usual).count(), 5, "s");
  awaitOnTop("top showed the relay", "relay +in-use +sent [1-9]\\S* \\S+ received \\S+ \\S+ through host3 > host2");
  const Counters before = guest(0).counters();
  for (int time = 0; time < 3; ++time) awaitRounds("going on by relay");
  EXPECT_LT(shareOf(kManagement, (guest(0).counters() - before).sent), 0.1);

  lab().setPlugged(0, true);
  awaitBothHalves("the cable was in use again");
  guest(0).run("touch /run/enough");
  expectPass();
}

TEST_F(RealNccl, InOneStepOnARingOf4OutlivesAHalfAndACable) {
  layouts::Layout ring = layouts::named("RingOf4");
  // With no other algorithm allowed, the job fails unless CollNet is used.
  for (layouts::Node& node : ring.nodes)
    node.environment.insert({{"NCCL_COLLNET_ENABLE", "1"}, {"NCCL_ALGO", "CollNetChain"}, kCollNetAtLabSpeed});
  lab().build(ring);
  guest(0).run("rm -f /run/enough");
  start({"--nap", "--until-file", "/run/enough", "create", "repeat=128K", "destroy"});
  awaitRounds("its first rounds");
  EXPECT_EQ(alerts(), "");
  guest(2).setUp(kPort0B, false);
  awaitRounds("going on with one half");
  lab().setPlugged(0, false);
  awaitRounds("going on without the cable");
  awaitOnTop("top showed the relay", "relay +in-use +sent [1-9]");
  lab().setPlugged(0, true);
  awaitBothHalves("the cable was in use again");
  guest(0).run("touch /run/enough");
  expectPass();
}

}  // namespace
}  // namespace spark::lab
