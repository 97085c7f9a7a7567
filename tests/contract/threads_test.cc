// NCCL's three kinds of thread, overlapping. These tests are at their best under ThreadSanitizer.

#include <future>

#include "tests/contract/suite.h"

namespace spark::contract {
namespace {

// Runs the three threads on each rank until rank 0's `meanwhile` returns.
class BusyRank {
 public:
  explicit BusyRank(Rank& rank) : rank_(rank), link_(rank.link(2 * kMiB)) {}

  void run(const std::function<void()>& meanwhile) {
    auto progress = std::async(std::launch::async, [this] { beProgressThread(); });
    auto service = std::async(std::launch::async, [this] { beServiceThread(); });
    auto application = std::async(std::launch::async, [this] { beApplicationThread(); });
    if (rank_.index == 0) {
      EXPECT_NO_THROW(meanwhile());
      service.wait();
      rank_.sharedNumber() = rounds_ + 3;  // the other rank is at most one round ahead
    }
    EXPECT_NO_THROW(progress.get());
    EXPECT_NO_THROW(service.get());
    stopping_ = true;
    EXPECT_NO_THROW(application.get());
  }

  void awaitRounds(int count) const {
    await("traffic", [this, wanted = rounds_ + count] { return rounds_ >= wanted; });
  }

 private:
  void beProgressThread() {
    for (const std::atomic<int>& last = rank_.sharedNumber(); last == 0 || rounds_ < last; ++rounds_)
      link_.exchange({100, 512 * kKiB, 0, 4 * kKiB, 256 * kKiB, 8}, 4);
  }

  void beServiceThread() {
    const Buffer extra(64 * kKiB);
    for (int cycle = 0; cycle < 4; ++cycle) {
      void* memory = rank_.net().regMr(link_.receiver->comm, extra.data(), extra.size());
      rank_.link(256 * kKiB).exchange({256 * kKiB});
      rank_.net().deregMr(link_.receiver->comm, memory);
    }
  }

  void beApplicationThread() {
    await("the other threads", [this] {
      const std::unique_ptr<NetDriver> communicator = rank_.newCommunicator();
      EXPECT_EQ(communicator->properties(communicator->devices() - 1).maxRecvs, 1);
      return stopping_.load();
    });
  }

  Rank& rank_;
  const Link link_;
  std::atomic<int> rounds_ = 0;
  std::atomic<bool> stopping_ = false;
};

TEST(Threads, AllThreeKindsOverlap) {
  run({}, [](Rank& rank) {
    BusyRank busy(rank);
    busy.run([&] { busy.awaitRounds(4); });
  });
}

TEST(Threads, AllThreeKindsOverlapWhileAHalfGoesDownAndReturns) {
  run({}, [](Rank& rank) {
    std::optional<BusyRank> busy(rank);
    busy->run([&] {
      busy->awaitRounds(1);
      rank.setHalfUp(kHalfB, false);
      busy->awaitRounds(3);
      const uint64_t whileDown = bytesSentOn(rank, kHalfB);
      rank.setHalfUp(kHalfB, true);
      await("the half to carry traffic again", [&] { return bytesSentOn(rank, kHalfB) > whileDown + kMiB; });
    });
    rank.meet();
    busy.reset();
    EXPECT_FALSE(linesWith(rank.takeStderr(), kHalfB).empty());
  });
}

}  // namespace
}  // namespace spark::contract
