// The data path and the memory under it.

#include "tests/contract/suite.h"

namespace spark::contract {
namespace {

bool isZero(const std::byte* data, size_t bytes) {
  return std::all_of(data, data + bytes, [](std::byte value) { return value == std::byte{0}; });
}

TEST_P(EveryVersion, MessagesOfEverySizeArriveWholeAndInOrder) {
  runRanks(2, [](Rank& rank) {
    rank.link(4 * kMiB).exchange({0, 1, 0, 0, 7, 127, 128, 129, 4096, 4097, 65536, 600 * kKiB, 3, kMiB - 1, kMiB, 0},
                                 4);
  });
}

TEST_P(EveryVersion, ThirtyTwoRequestsMayBeInFlight) {
  runRanks(2, [](Rank& rank) {
    constexpr size_t kSlot = 128 * kKiB;
    const auto sizeOf = [](size_t message) { return message % 4 == 0 ? kSlot : message; };
    const Link link = rank.link(nccl::kMaxRequests * kSlot);
    for (int round = 0; round < 2; ++round) {
      std::vector<void*> receives, sends;
      for (size_t message = 0; message < nccl::kMaxRequests; ++message)
        receives.push_back(link.receiver->post(message * kSlot, kSlot));
      for (size_t message = 0; message < nccl::kMaxRequests; ++message) {
        fillPattern(link.sender->buffer().data() + message * kSlot, sizeOf(message), message + round);
        sends.push_back(link.sender->post(message * kSlot, sizeOf(message)));
      }
      for (size_t message = 0; message < nccl::kMaxRequests; ++message) {
        EXPECT_EQ(link.receiver->finish(receives[message]), sizeOf(message));
        EXPECT_TRUE(holdsPattern(link.receiver->buffer().data() + message * kSlot, sizeOf(message), message + round));
        EXPECT_EQ(link.sender->finish(sends[message]), sizeOf(message));
      }
    }
  });
}

TEST_P(EveryVersion, MarkedReceiveIsARealRequestAndAShortSendTouchesNoMore) {
  runRanks(1, [](Rank& rank) {
    NetDriver& net = rank.net();
    const Link link = rank.link(kKiB);
    Endpoint& receiver = *link.receiver;
    EXPECT_EQ(link.sender->tryPost(0, 100), nullptr) << "no receive has been posted";

    void* receive = nullptr;
    await("irecv", [&] {
      return (receive = net.irecv(receiver.comm, receiver.buffer().data(), kKiB, receiver.memory, true)) != nullptr;
    });
    EXPECT_EQ(net.test(receive), std::nullopt);

    fillPattern(link.sender->buffer().data(), kKiB, 1);
    void* send = link.sender->post(0, 100);
    await("the receive", [&] { return net.testWithoutSize(receive); });
    await("the send", [&] { return net.testWithoutSize(send); });
    EXPECT_TRUE(holdsPattern(receiver.buffer().data(), 100, 1));
    EXPECT_TRUE(isZero(receiver.buffer().data() + 100, kKiB - 100));
    EXPECT_EQ(net.iflush(receiver.comm, receiver.buffer().data(), 100, receiver.memory), nullptr);
  });
}

TEST_P(EveryVersion, OversizedSendIsRefusedWithoutWritingPastTheReceive) {
  runRanks(1, [](Rank& rank) {
    constexpr size_t kRoom = 256 * kKiB;
    const Link link = rank.link();
    fillPattern(link.sender->buffer().data(), kMiB, 1);
    void* receive = link.receiver->post(0, kRoom);

    EXPECT_EQ(resultOf([&] { link.sender->finish(link.sender->post(0, kRoom + 1)); }), Result::kInvalidUsage);
    EXPECT_TRUE(isOneLineWith({rank.takeStderr().at(0)}, {std::to_string(kRoom + 1), std::to_string(kRoom)}));
    EXPECT_NE(resultOf([&] { link.receiver->finish(receive); }), Result::kSuccess);
    EXPECT_TRUE(isZero(link.receiver->buffer().data() + kRoom, kMiB - kRoom));
    rank.takeStderr();
  });
}

TEST_P(EveryVersion, BufferIsPinnedOnceUntilItsLastDeregistration) {
  runRanks(1, [](Rank& rank) {
    NetDriver& net = rank.net();
    const Link first = rank.link(0), second = rank.link(0);
    const Buffer pool(kMiB);
    const auto pinned = [&] { return rank.fabric().relaxed_mrs; };

    void* forFirst = net.regMr(first.receiver->comm, pool.data(), pool.size());
    void* forSecond = net.regMr(second.receiver->comm, pool.data(), pool.size());
    EXPECT_EQ(pinned(), 2U) << "one for each half";
    net.deregMr(first.receiver->comm, forFirst);
    EXPECT_EQ(pinned(), 2U);
    net.deregMr(second.receiver->comm, forSecond);
    EXPECT_EQ(pinned(), 0U);

    EXPECT_EQ(resultOf([&] { net.regMr(first.sender->comm, pool.data(), kKiB, nccl::kCudaPointer); }),
              Result::kInvalidUsage);
    EXPECT_TRUE(saysOneLineWith(rank, {"host memory"}));
  });
}

TEST(Transfer, FinishedSendSurvivesItsCommBeingClosedAtOnce) {
  run({}, [](Rank& rank) {
    Link link = rank.link();
    void* receive = link.receiver->post(0, kMiB);
    fillPattern(link.sender->buffer().data(), kMiB, 1);
    link.sender->finish(link.sender->post(0, kMiB));
    link.sender.reset();
    rank.meet();
    EXPECT_EQ(link.receiver->finish(receive), kMiB);
    EXPECT_TRUE(holdsPattern(link.receiver->buffer().data(), kMiB, 1));
  });
}

TEST(Transfer, LargeMessagesUseBothHalvesAndSmallOnesOnlyOne) {
  run({}, [](Rank& rank) {
    const Link link = rank.link(4 * kMiB);
    const auto shareOfA = [&](const std::vector<size_t>& sizes) {
      const uint64_t beforeA = bytesSentOn(rank, kHalfA), beforeB = bytesSentOn(rank, kHalfB);
      runStreams({{rank.index == 0 ? *link.sender : *link.receiver, sizes, 4}});
      const uint64_t onA = bytesSentOn(rank, kHalfA) - beforeA, onB = bytesSentOn(rank, kHalfB) - beforeB;
      return static_cast<double>(onA) / static_cast<double>(onA + onB);
    };
    const double large = shareOfA(std::vector<size_t>(8, kMiB)), small = shareOfA(std::vector<size_t>(64, kKiB));
    if (rank.index != 0) return;
    EXPECT_NEAR(large, 0.5, 0.05);
    EXPECT_GT(std::max(small, 1 - small), 0.95);
  });
}

TEST(Transfer, PortWithOneHalfWorks) {
  run({.layout = "one-half"}, [](Rank& rank) {
    rank.link().exchange({0, 100, kMiB});
    EXPECT_GE(bytesSentOn(rank, kHalfA), kMiB);
    rank.meet();
    EXPECT_LE(rank.takeStderr().size(), 1U) << "at most a word about the half that is not used";
  });
}

TEST(Transfer, OnlyPayloadIsRelaxedAndOnlyWhereAllowed) {
  constexpr uint32_t kTwoBuffersOnTwoHalves = 4;
  for (const auto& [setting, relaxed] : std::map<std::string, uint32_t>{
           {"NCCL_SPARK_RELAXED_ORDERING=auto", kTwoBuffersOnTwoHalves},
           {"NCCL_SPARK_RELAXED_ORDERING=always", kTwoBuffersOnTwoHalves},
           {"NCCL_SPARK_RELAXED_ORDERING=never", 0},
           {"NCCL_IB_PCI_RELAXED_ORDERING=0", 0},
           {"SPARK_FABRIC_NO_RELAXED=1", 0},
       }) {
    SCOPED_TRACE(setting);
    run({.settings = {setting}}, [expected = relaxed](Rank& rank) {
      const Link link = rank.link(0);
      EXPECT_GT(rank.fabric().mrs, 0U);
      EXPECT_EQ(rank.fabric().relaxed_mrs, 0U) << "control memory must be strict";
      link.sender->registerBuffer(kMiB);
      link.receiver->registerBuffer(kMiB);
      EXPECT_EQ(rank.fabric().relaxed_mrs, expected);
      link.exchange({kMiB});
    });
  }
}

}  // namespace
}  // namespace spark::contract
