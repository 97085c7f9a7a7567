// Real sockets on loopback, and real helper threads.
#include <gtest/gtest.h>
#include <sys/eventfd.h>

#include <future>

#include "spark/owned_descriptor.h"
#include "tests/support/eventually.h"
#include "transport/os/posix_network.h"
#include "transport/os/thread_workers.h"

namespace spark {
namespace {

class Os : public testing::Test {
 protected:
  bool eventually(const std::function<bool()>& done) { return support::eventually(network, done); }

  const Address loopback = *Address::parse("127.0.0.1");
  DescriptorTable descriptors;
  PosixNetwork network{descriptors};
};

TEST_F(Os, WritingToAClosedSocketIsAnErrorAndNoSignal) {
  const std::unique_ptr<ServerSocket> server = network.listen(true);
  const std::unique_ptr<Socket> caller = network.dial(loopback, server->port());
  ASSERT_TRUE(eventually([&] { return server->accept().socket != nullptr; }));
  std::array<std::byte, 8> bytes{};
  EXPECT_TRUE(eventually([&] { return caller->read(bytes).error == EPIPE; }));
  EXPECT_TRUE(eventually([&] { return caller->write(bytes, {}).error == EPIPE; }));
}

TEST_F(Os, ADescriptorAvoidsAStandardNumberThatAnotherThreadHasJustFreed) {
  const OwnedDescriptor input(dup(STDIN_FILENO));
  {
    const Descriptor ours(descriptors, [] {
      close(STDIN_FILENO);
      return eventfd(0, EFD_CLOEXEC);
    });
    EXPECT_GT(ours.get(), STDERR_FILENO);
    EXPECT_EQ(fcntl(ours.get(), F_GETFD), FD_CLOEXEC);
    EXPECT_EQ(fcntl(STDIN_FILENO, F_GETFD), -1);
  }
  dup2(input.get(), STDIN_FILENO);
}

TEST_F(Os, AResetThatAWriteMeetsFirstIsNotReadAsAnOrderlyEnd) {
  const std::unique_ptr<ServerSocket> server = network.listen(true);
  const std::unique_ptr<Socket> caller = network.dial(loopback, server->port());
  std::unique_ptr<Socket> callee;
  ASSERT_TRUE(eventually([&] { return caller->dialResult() == 0 && (callee = server->accept().socket) != nullptr; }));
  callee->resetOnClose();
  callee.reset();
  std::array<std::byte, 8> bytes{};
  ASSERT_TRUE(eventually([&] { return caller->write(bytes, {}).error != 0; }));
  int error = 0;
  ASSERT_TRUE(eventually([&] { return (error = caller->read(bytes).error) != 0; }));
  EXPECT_EQ(error, ECONNRESET);
}

TEST_F(Os, ACallToAListenerThatIsGoneIsRefused) {
  const uint16_t port = network.listen(true)->port();
  const std::unique_ptr<Socket> caller = network.dial(loopback, port);
  EXPECT_TRUE(eventually([&] { return caller->dialResult() == ECONNREFUSED; }));
}

TEST_F(Os, BlockedProbesDelayNoUrgentWork) {
  ThreadWorkers workers(network, descriptors);
  std::promise<void> release;
  std::vector<std::shared_ptr<Job>> probes(Workers::kProbeThreads + 1);
  const std::shared_future<void> released = release.get_future();
  for (std::shared_ptr<Job>& probe : probes)
    probe = workers.start(Workers::Pool::kProbe, [released] { released.wait(); });

  const auto urgent = workers.start(Workers::Pool::kUrgent, [] { throw Failure(Failure::Kind::kSystem, "why", EIO); });
  EXPECT_TRUE(eventually([&] { return urgent->finished.load(); }));
  release.set_value();
  EXPECT_EQ(urgent->failure->errorNumber(), EIO);
  EXPECT_TRUE(eventually([&] { return probes.back()->finished.load(); }));
}

TEST_F(Os, ABlockedJobDelaysNoOtherInItsPool) {
  ThreadWorkers workers(network, descriptors);
  for (int round = 0; round < 2; round++) {  // the second finds threads waiting
    std::promise<void> release;
    const std::shared_future<void> released = release.get_future();
    std::vector<std::shared_ptr<Job>> blocked(5 + 5 * round);
    for (std::shared_ptr<Job>& job : blocked)
      job = workers.start(Workers::Pool::kProbe, [released] { released.wait(); });
    const auto last = workers.start(Workers::Pool::kProbe, [] {});
    EXPECT_TRUE(eventually([&] { return last->finished.load(); }));
    release.set_value();
  }
}

TEST_F(Os, JobsThatFollowEachOtherShareThreads) {
  constexpr size_t kJobs = 200;
  ThreadWorkers workers(network, descriptors);
  std::set<pid_t> threads;
  for (size_t i = 0; i < kJobs; i++) {
    const auto job = workers.start(Workers::Pool::kUrgent, [&] { threads.insert(gettid()); });
    ASSERT_TRUE(eventually([&] { return job->finished.load(); }));
  }
  EXPECT_LT(threads.size(), kJobs / 2);
}

}  // namespace
}  // namespace spark
