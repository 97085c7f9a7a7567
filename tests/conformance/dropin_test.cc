// What the drop-in adds to the model: other processes, threads and a sysfs tree.
#include <dirent.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <fstream>
#include <thread>

#include "tests/conformance/endpoint.h"
#include "tests/fabric/dropin/stats.h"

namespace spark::conformance {
namespace {

constexpr const char* kHalfA = "rocep1s0f0";
constexpr const char* kHalfB = "roceP2p1s0f0";
constexpr uint32_t kAddressGid = 3;
constexpr uint32_t kMessages = 128;

struct spark_fabric_stats stats() {
  struct spark_fabric_stats result;
  spark_fabric_stats(&result);
  return result;
}

int countEntries(const char* folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder), closedir);
  int count = 0;
  while (readdir(listing.get())) ++count;
  return count;
}

// Each side sends its messages in turn, and checks the other's. False if anything is amiss.
bool converse(int socket, const char* node, bool first) {
  setenv("SPARK_FABRIC_NODE", node, 1);
  Endpoint end(kHalfA, kAddressGid);
  end.registerBuffer(kWritable | IBV_ACCESS_RELAXED_ORDERING);
  const auto trade = [socket](Card card) {
    const bool traded = send(socket, &card, sizeof card, MSG_NOSIGNAL) > 0 && recv(socket, &card, sizeof card, 0) > 0;
    return traded ? card : Card{};
  };
  if (end.connect(trade(end.card())) != 0) return false;
  trade({});
  for (uint32_t message = 1; message <= kMessages; ++message) {
    const std::vector<uint8_t> expected(kBufferBytes, message);
    const bool sends = (message % 2 == 1) == first;
    if (sends) end.buffer = expected;
    if (sends ? end.post({.bytes = kBufferBytes, .immediate = message}) : end.postReceive(message)) return false;
    if (end.next().status != IBV_WC_SUCCESS || (!sends && end.buffer != expected)) return false;
  }
  trade({});
  return stats().violations == 0;
}

class DropIn : public testing::Test {
 protected:
  void SetUp() override { setenv("SPARK_FABRIC_NODE", "0", 1); }

  void converseWithChildOn(const char* node) {
    int sockets[2];
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), 0);
    const pid_t child = fork();
    const bool isChild = child == 0;
    close(sockets[!isChild]);
    if (isChild) _exit(converse(sockets[1], node, false) ? 0 : 1);
    EXPECT_TRUE(converse(sockets[0], "0", true));
    close(sockets[0]);
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
};

TEST_F(DropIn, CarriesWritesBetweenNodesAndLeavesNothingBehind) {
  const int descriptors = countEntries("/proc/self/fd");
  const uint64_t before = stats().halves[0].bytes_received;
  converseWithChildOn("1");
  EXPECT_EQ(stats().halves[0].bytes_received - before, kMessages / 2 * kBufferBytes);
  EXPECT_EQ(stats().contexts, 0u);
  EXPECT_EQ(countEntries("/proc/self/fd"), descriptors);
}

TEST_F(DropIn, CarriesWritesBetweenProcessesOfOneNode) { converseWithChildOn("0"); }

// Also shows ThreadSanitizer the ordering that it needs to see.
TEST_F(DropIn, AStrictRecordIsWholeOnceItsLastWordIsAcquired) {
  constexpr uint32_t kRecordBytes = 32;
  Endpoint a(kHalfA, kAddressGid), b(kHalfB, kAddressGid);
  ASSERT_EQ(a.connect(b.card()), 0);
  ASSERT_EQ(b.connect(a.card()), 0);
  std::fill_n(a.buffer.begin(), kRecordBytes, 1);
  const std::jthread writer([&] { a.post({.bytes = kRecordBytes, .flags = IBV_SEND_INLINE}); });
  const auto* record = reinterpret_cast<const uint64_t*>(b.buffer.data());
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (__atomic_load_n(&record[3], __ATOMIC_ACQUIRE) == 0 && std::chrono::steady_clock::now() < deadline)
    std::this_thread::yield();
  EXPECT_EQ(std::count(record, record + 4, 0x0101010101010101u), 4);
}

TEST_F(DropIn, FaultsRaiseEvents) {
  Endpoint a(kHalfA, kAddressGid), b(kHalfB, kAddressGid);
  ASSERT_EQ(a.connect(b.card()), 0);
  EXPECT_EQ(spark_fabric_fail_qps(kHalfA, 5), 1);
  EXPECT_EQ(a.awaitEvent().value().event_type, IBV_EVENT_QP_FATAL);
  EXPECT_EQ(spark_fabric_set_half_up("rocep9s0f0", 0), ENODEV);
  ASSERT_EQ(spark_fabric_set_half_up(kHalfB, 0), 0);
  EXPECT_EQ(b.awaitEvent().value().event_type, IBV_EVENT_PORT_ERR);
  EXPECT_EQ(b.port().state, IBV_PORT_DOWN);
  ASSERT_EQ(spark_fabric_set_half_up(kHalfB, 1), 0);
  EXPECT_EQ(b.awaitEvent().value().event_type, IBV_EVENT_PORT_ACTIVE);
}

TEST_F(DropIn, DescribesEachHalfInSysfs) {
  const Endpoint end(kHalfB);
  const auto read = [&](const std::string& file) {
    std::string line;
    std::getline(std::ifstream(end.context->device->ibdev_path + file), line);
    return line;
  };
  EXPECT_EQ(read("/device/current_link_width"), "4");
  EXPECT_EQ(read("/device/../0002:01:00.0/net/enP2p1s0f0np0/phys_port_name"), "p0");
  EXPECT_EQ(read("/ports/1/gid_attrs/types/3"), "RoCE v2");
}

TEST_F(DropIn, RefusesANodeThatTheLayoutLacks) {
  setenv("SPARK_FABRIC_NODE", "2", 1);
  EXPECT_EQ(ibv_get_device_list(nullptr), nullptr);
}

}  // namespace
}  // namespace spark::conformance
