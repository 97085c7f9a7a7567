// The verbs behaviour that the engine relies on. It runs on the fabric and on Soft-RoCE, so that the model cannot
// drift. SPARK_CONFORMANCE_DEVICES=a,b names two devices of this host, which may be the same.
#include <gtest/gtest.h>

#include "tests/conformance/endpoint.h"

namespace spark::conformance {
namespace {

using namespace std::chrono_literals;

constexpr auto kQuiet = 50ms;  // long enough for something that must not happen to show
constexpr Retries kImpatient{.timeout = 14, .count = 2};

struct Route {
  std::string deviceA, deviceB;
  uint32_t gidA, gidB;
};

bool passesWrite(const Route& route) {
  Endpoint a(route.deviceA, route.gidA), b(route.deviceB, route.gidB);
  if (a.connect(b.card(), {.timeout = 17, .count = 2}) != 0 || b.connect(a.card()) != 0) return false;
  return a.post({.bytes = 8}) == 0 && a.next().status == IBV_WC_SUCCESS;
}

// Which GIDs join two devices of one host depends on the driver, so they are tried, the last first.
std::optional<Route> findRoute(const std::string& devices) {
  const size_t comma = devices.find(',');
  const std::string deviceA = devices.substr(0, comma), deviceB = devices.substr(comma + 1);
  const std::vector<ibv_gid_entry> gidsA = Endpoint(deviceA).gids(), gidsB = Endpoint(deviceB).gids();
  for (auto a = gidsA.rbegin(); a != gidsA.rend(); ++a) {
    for (const ibv_gid_entry& b : gidsB) {
      const bool alike = a->gid_type == b.gid_type && a->gid.global.subnet_prefix == b.gid.global.subnet_prefix;
      if (const Route route{deviceA, deviceB, a->gid_index, b.gid_index}; alike && passesWrite(route)) return route;
    }
  }
  return std::nullopt;
}

class Verbs : public testing::Test {
 protected:
  void SetUp() override {
    const char* devices = std::getenv("SPARK_CONFORMANCE_DEVICES");
    ASSERT_NE(devices, nullptr) << "set SPARK_CONFORMANCE_DEVICES to two RDMA devices, such as rxe0,rxe0";
    static const std::optional<Route> route = findRoute(devices);
    ASSERT_TRUE(route) << "no pair of GIDs carries a write between " << devices;
    a.emplace(route->deviceA, route->gidA);
    b.emplace(route->deviceB, route->gidB);
    for (size_t i = 0; i < kBufferBytes; ++i) a->buffer[i] = i % 251 + 1;
  }

  void connect(Retries retries = {}) {
    ASSERT_EQ(a->connect(b->card(), retries), 0);
    ASSERT_EQ(b->connect(a->card()), 0);
  }

  ibv_wc_status statusOf(const Write& write) {
    EXPECT_EQ(a->post(write), 0);
    return a->next().status;
  }

  size_t bytesWritten() const { return kBufferBytes - std::count(b->buffer.begin(), b->buffer.end(), 0); }

  std::optional<Endpoint> a, b;
};

TEST_F(Verbs, StatesComeInOrderAndNeedTheirAttributes) {
  EXPECT_EQ(a->state(), IBV_QPS_RESET);
  EXPECT_EQ(a->toReadyToReceive(b->card()), EINVAL);
  EXPECT_EQ(a->toState(IBV_QPS_INIT), EINVAL);
  ASSERT_EQ(a->toInit(), 0);
  EXPECT_EQ(a->toReadyToSend(), EINVAL);
  EXPECT_EQ(a->toState(IBV_QPS_RTR), EINVAL);
  ASSERT_EQ(a->toReadyToReceive(b->card()), 0);
  EXPECT_EQ(a->toState(IBV_QPS_RTS), EINVAL);
  ASSERT_EQ(a->toReadyToSend(), 0);
  EXPECT_EQ(a->state(), IBV_QPS_RTS);
  ASSERT_EQ(a->toState(IBV_QPS_ERR), 0);
  EXPECT_EQ(a->toInit(), EINVAL);
  ASSERT_EQ(a->toState(IBV_QPS_RESET), 0);
  EXPECT_EQ(a->toState(IBV_QPS_ERR), EINVAL);
  EXPECT_EQ(a->toInit(), 0);
}

TEST_F(Verbs, AReceiveCompletionShowsItsWriteAndAllBeforeIt) {
  b->registerBuffer(kWritable | IBV_ACCESS_RELAXED_ORDERING);
  connect();
  constexpr uint32_t kFirst = 100001, kSecond = kBufferBytes - kFirst;
  ASSERT_EQ(b->postReceive(7), 0);
  ASSERT_EQ(a->post({.bytes = kFirst, .flags = 0}), 0);
  ASSERT_EQ(a->post({.id = 2, .bytes = kSecond, .offset = kFirst, .immediate = 0x01020304}), 0);

  const ibv_wc received = b->next();
  ASSERT_EQ(received.status, IBV_WC_SUCCESS);
  EXPECT_TRUE(a->buffer == b->buffer);
  EXPECT_EQ(received.wr_id, 7u);
  EXPECT_EQ(received.opcode, IBV_WC_RECV_RDMA_WITH_IMM);
  EXPECT_NE(received.wc_flags & IBV_WC_WITH_IMM, 0u);
  EXPECT_EQ(received.imm_data, 0x01020304u);
  EXPECT_EQ(received.byte_len, kSecond);
  EXPECT_EQ(received.qp_num, b->qp->qp_num);

  const ibv_wc sent = a->next();
  EXPECT_EQ(sent.status, IBV_WC_SUCCESS);
  EXPECT_EQ(sent.wr_id, 2u) << "an unsignalled write has no completion";
  EXPECT_EQ(sent.opcode, IBV_WC_RDMA_WRITE);
  EXPECT_FALSE(b->await(kQuiet)) << "a plain write has none at the receiver";
}

TEST_F(Verbs, AnEmptyWriteNeedsNoKey) {
  connect();
  a->remote.key = a->remote.address = 0;
  EXPECT_EQ(statusOf({}), IBV_WC_SUCCESS);
  ASSERT_EQ(b->postReceive(1), 0);
  EXPECT_EQ(statusOf({.immediate = 5}), IBV_WC_SUCCESS);
  const ibv_wc received = b->next();
  EXPECT_EQ(received.byte_len, 0u);
  EXPECT_EQ(received.imm_data, 5u);
}

TEST_F(Verbs, InlineDataIsCopiedWhenPostedAndIsBounded) {
  connect();
  ASSERT_GE(a->capacity.max_inline_data, 64u);
  const std::vector<uint8_t> posted(a->buffer.begin(), a->buffer.begin() + 64);
  ASSERT_EQ(a->post({.bytes = 64, .immediate = 0, .flags = IBV_SEND_INLINE}), 0);
  std::fill(a->buffer.begin(), a->buffer.end(), 0);
  ASSERT_EQ(b->postReceive(1), 0);
  ASSERT_EQ(b->next().status, IBV_WC_SUCCESS);
  EXPECT_TRUE(std::equal(posted.begin(), posted.end(), b->buffer.begin()));
  // mlx5 says ENOMEM and Soft-RoCE EINVAL.
  EXPECT_NE(a->post({.bytes = a->capacity.max_inline_data + 1, .flags = IBV_SEND_INLINE}), 0);
}

TEST_F(Verbs, AWrongKeyFailsBothEnds) {
  connect();
  ASSERT_EQ(b->postReceive(1), 0);
  a->remote.key ^= 1;
  EXPECT_EQ(statusOf({.bytes = 8}), IBV_WC_REM_ACCESS_ERR);
  EXPECT_NE(b->next().status, IBV_WC_SUCCESS);
  EXPECT_EQ(a->state(), IBV_QPS_ERR);
  EXPECT_EQ(b->state(), IBV_QPS_ERR);
  EXPECT_EQ(bytesWritten(), 0u);
  if (b->isSoftRoce()) return;  // it raises no event
  const std::optional<ibv_async_event> event = b->awaitEvent();
  ASSERT_TRUE(event);
  EXPECT_EQ(event->event_type, IBV_EVENT_QP_ACCESS_ERR);
  EXPECT_EQ(event->element.qp, b->qp.get());
  EXPECT_FALSE(b->awaitEvent(0ms));
}

TEST_F(Verbs, AWritePastTheEndPlacesNothing) {
  connect();
  ++a->remote.address;
  EXPECT_EQ(statusOf({.bytes = 64, .offset = kBufferBytes - 64}), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(bytesWritten(), 0u);
}

TEST_F(Verbs, TheRegionMustAllowRemoteWrites) {
  b->registerBuffer(IBV_ACCESS_LOCAL_WRITE);
  connect();
  EXPECT_EQ(statusOf({.bytes = 8}), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(bytesWritten(), 0u);
  EXPECT_THROW(b->registerBuffer(IBV_ACCESS_REMOTE_WRITE), std::runtime_error) << "that needs local write access too";
}

TEST_F(Verbs, TheQpMustAllowRemoteWrites) {
  ASSERT_EQ(a->connect(b->card()), 0);
  ASSERT_EQ(b->toInit(0), 0);
  ASSERT_EQ(b->toReadyToReceive(a->card()), 0);
  // Soft-RoCE calls it an invalid request.
  EXPECT_EQ(statusOf({.bytes = 8}), b->isSoftRoce() ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(bytesWritten(), 0u);
}

TEST_F(Verbs, ALocalKeyMustCoverItsBuffer) {
  connect();
  // Soft-RoCE reports only the flush that follows.
  EXPECT_EQ(statusOf({.bytes = 64, .offset = kBufferBytes - 63}),
            a->isSoftRoce() ? IBV_WC_WR_FLUSH_ERR : IBV_WC_LOC_PROT_ERR);
  EXPECT_EQ(bytesWritten(), 0u);
}

TEST_F(Verbs, DeregisteringEndsDma) {
  connect();
  ASSERT_EQ(statusOf({.bytes = 8}), IBV_WC_SUCCESS);
  b->mr.reset();
  EXPECT_EQ(statusOf({.bytes = 8, .offset = 8}), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(bytesWritten(), 8u);
}

TEST_F(Verbs, QueuesHoldWhatWasAskedAndThenRefuse) {
  connect();
  // With no receive at the other end, none of these writes can finish. Drivers may round a depth up.
  uint32_t sends = 0, receives = 0;
  while (sends < 16 * kDepth && a->post({.immediate = 0}) == 0) ++sends;
  while (receives < 16 * kDepth && a->postReceive(0) == 0) ++receives;
  EXPECT_GE(sends, kDepth);
  EXPECT_GE(receives, kDepth);
  EXPECT_EQ(a->post({.immediate = 0}), ENOMEM);
  EXPECT_EQ(a->postReceive(0), ENOMEM);
}

TEST_F(Verbs, OneCompletionFreesTheUnsignalledSlotsBeforeIt) {
  connect();
  for (int round = 0; round < 8; ++round) {
    for (uint32_t i = 1; i < kDepth; ++i) ASSERT_EQ(a->post({.bytes = 8, .flags = 0}), 0);
    ASSERT_EQ(statusOf({.bytes = 8}), IBV_WC_SUCCESS);
  }
}

TEST_F(Verbs, AWriteWithImmediateWaitsForAReceive) {
  connect();
  ASSERT_EQ(a->post({.bytes = 8, .immediate = 1}), 0);
  EXPECT_FALSE(a->await(kQuiet));
  ASSERT_EQ(b->postReceive(1), 0);
  EXPECT_EQ(a->next().status, IBV_WC_SUCCESS);
  EXPECT_EQ(b->next().status, IBV_WC_SUCCESS);
}

TEST_F(Verbs, ItWaitsOnlyAsOftenAsAllowed) {
  connect({.notReady = 2});
  EXPECT_EQ(statusOf({.bytes = 8, .immediate = 1}), IBV_WC_RNR_RETRY_EXC_ERR);
}

TEST_F(Verbs, AQpInErrorAnswersNothing) {
  connect(kImpatient);
  ASSERT_EQ(b->toState(IBV_QPS_ERR), 0);
  ASSERT_EQ(a->post({.id = 1, .bytes = 8, .flags = 0}), 0);
  ASSERT_EQ(a->post({.id = 2, .bytes = 8}), 0);
  const ibv_wc first = a->next(), second = a->next();
  EXPECT_EQ(first.wr_id, 1u) << "a failure completes even an unsignalled write";
  EXPECT_EQ(first.status, IBV_WC_RETRY_EXC_ERR);
  EXPECT_EQ(second.status, IBV_WC_WR_FLUSH_ERR);
  EXPECT_EQ(bytesWritten(), 0u);
}

TEST_F(Verbs, AnErrorFlushesEachQueueInOrder) {
  connect();
  for (uint64_t id = 0; id < 3; ++id) {
    ASSERT_EQ(a->post({.id = id, .immediate = 0, .flags = 0}), 0);
    ASSERT_EQ(a->postReceive(10 + id), 0);
  }
  ASSERT_EQ(a->toState(IBV_QPS_ERR), 0);
  std::vector<uint64_t> sends, receives;
  for (int i = 0; i < 6; ++i) {
    const ibv_wc flushed = a->next();
    EXPECT_EQ(flushed.status, IBV_WC_WR_FLUSH_ERR);
    EXPECT_EQ(flushed.qp_num, a->qp->qp_num);
    (flushed.wr_id < 10 ? sends : receives).push_back(flushed.wr_id);
  }
  EXPECT_EQ(sends, (std::vector<uint64_t>{0, 1, 2}));
  EXPECT_EQ(receives, (std::vector<uint64_t>{10, 11, 12}));
  EXPECT_EQ(statusOf({}), IBV_WC_WR_FLUSH_ERR);
  if (a->isSoftRoce()) return;  // it does not notice a receive that is posted after the error
  ASSERT_EQ(a->postReceive(13), 0);
  EXPECT_EQ(a->next().wr_id, 13u);
}

TEST_F(Verbs, ObjectsInUseCannotBeDestroyed) {
  EXPECT_EQ(ibv_destroy_cq(a->cq.get()), EBUSY);
  EXPECT_EQ(ibv_dealloc_pd(a->pd.get()), EBUSY);
}

TEST_F(Verbs, TheGidTableListsOnlyValidEntries) {
  std::vector<ibv_gid_entry> entries = a->gids();
  ASSERT_GE(entries.size(), 2u) << "the device needs an IP address";
  for (const ibv_gid_entry& entry : entries) {
    ibv_gid_entry single{};
    ASSERT_EQ(ibv_query_gid_ex(a->context.get(), 1, entry.gid_index, &single, 0), 0);
    EXPECT_EQ(single.gid.global.interface_id, entry.gid.global.interface_id);
    EXPECT_EQ(entry.port_num, 1u);
    EXPECT_NE(entry.ndev_ifindex, 0u);
  }
  a->gid = entries.back().gid_index + 1;
  EXPECT_EQ(ibv_query_gid_ex(a->context.get(), 1, a->gid, entries.data(), 0), ENODATA);
  EXPECT_LT(ibv_query_gid_table(a->context.get(), entries.data(), entries.size() - 1, 0), 0);
  ASSERT_EQ(a->toInit(), 0);
  EXPECT_EQ(a->toReadyToReceive(b->card()), ENODATA);
}

TEST_F(Verbs, AHealthyConnectionRaisesNoEvent) {
  connect();
  ASSERT_EQ(statusOf({.bytes = 8}), IBV_WC_SUCCESS);
  EXPECT_FALSE(b->awaitEvent(kQuiet));
  ibv_async_event event{};
  EXPECT_EQ(ibv_get_async_event(b->context.get(), &event), -1);
  EXPECT_EQ(errno, EAGAIN);
}

}  // namespace
}  // namespace spark::conformance
