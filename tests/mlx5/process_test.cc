// The shipped library in a process or on a host that misbehaves, while the links work.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <thread>

#include "spark/clock.h"
#include "tests/mlx5/observations.h"
#include "tests/mlx5/sandbox.h"
#include "tests/mlx5/shim/system_calls.h"
#include "transport/os/system_verbs.h"

namespace spark::mlx5 {
namespace {

// Longer than the plugin waits between two looks at a host that lacks a path.
constexpr Duration kAFewScans = 7s;

std::vector<OwnedDescriptor> takeEveryDescriptor() {
  const rlimit few{256, 256};
  EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &few), 0);
  std::vector<OwnedDescriptor> taken;
  while (OwnedDescriptor next{open("/dev/null", O_RDONLY)}) taken.push_back(std::move(next));
  return taken;
}

// Puts another file in the place of stderr, or none.
class ReplacedStderr {
 public:
  explicit ReplacedStderr(int replacement) {
    replacement < 0 ? close(STDERR_FILENO) : dup2(replacement, STDERR_FILENO);
  }
  ~ReplacedStderr() { dup2(saved_.get(), STDERR_FILENO); }

 private:
  const OwnedDescriptor saved_{dup(STDERR_FILENO)};
};

TEST(Mlx5Process, KeepsItsPathsWhenAnEventComesWhileNoDescriptorIsFree) {
  runInSandbox([] {
    const SparkHost host;
    PluginPair pair;
    awaitBothHalves(pair);
    {
      const std::vector<OwnedDescriptor> taken = takeEveryDescriptor();
      LockedDriver()->raise(kPort1A, IBV_EVENT_GID_CHANGE);
      for (const Time end = SteadyClock().now() + 2s; SteadyClock().now() < end;)
        ASSERT_EQ(halvesThatCarry(pair), kBothHalves);
    }
    awaitAlert("Too many open files.*ulimit -n");
    EXPECT_EQ(stderrSoFar().find("went down"), std::string::npos) << stderrSoFar();
  });
}

TEST(Mlx5Process, RecoversAndClosesWhileStderrIsAFullPipe) {
  runInSandbox([] {
    SparkHost host;
    std::array<int, 2> ends{};
    ASSERT_EQ(pipe2(ends.data(), O_NONBLOCK), 0);
    const OwnedDescriptor reader(ends[0]), writer(ends[1]);
    while (write(writer.get(), "x", 1) == 1) continue;
    ASSERT_EQ(fcntl(writer.get(), F_SETFL, 0), 0);
    {
      const ReplacedStderr full(writer.get());
      PluginPair pair;
      for (const Half lost : {kPort0A, kPort0B}) {
        awaitBothHalves(pair);
        exchangeThroughFault(pair, lost, [&] { host.setLinkUp(lost, false); });
        std::this_thread::sleep_for(500ms);  // for the warning
        host.setLinkUp(lost, true);
      }
    }
    std::string text;
    await("the warning that had to wait", [&] {
      std::array<char, 4096> block{};
      for (ssize_t bytes = 0; (bytes = read(reader.get(), block.data(), block.size())) > 0;)
        text.append(block.data(), bytes);
      return text.find("went down") != std::string::npos;
    });
  });
}

TEST(Mlx5Process, TakesNoStandardDescriptorThatIsClosed) {
  runInSandbox([] {
    const SparkHost host;
    const ReplacedStderr none(-1);
    close(STDIN_FILENO);
    PluginPair pair;
    awaitBothHalves(pair);
    await("descriptors 0 and 2 to be closed",
          [] { return fcntl(STDIN_FILENO, F_GETFD) < 0 && fcntl(STDERR_FILENO, F_GETFD) < 0; });
  });
}

// No guard lives here, which is how it is when another thread frees these numbers after a guard has found them taken.
TEST(Mlx5Process, LibibverbsKeepsNoStandardDescriptorThatWasFree) {
  runInSandbox([] {
    const SparkHost host;
    const std::unique_ptr<Verbs> verbs = loadSystemVerbs();
    int count = 0;
    ibv_device** devices = verbs->getDeviceList(&count);
    ASSERT_GT(count, 0);
    const ReplacedStderr none(-1);
    close(STDIN_FILENO);
    ibv_context* context = verbs->openDevice(devices[0]);
    ASSERT_NE(context, nullptr);
    const ibv_comp_channel* channel = verbs->createCompChannel(context);
    ASSERT_NE(channel, nullptr);
    for (const int number : {context->cmd_fd, context->async_fd, channel->fd}) EXPECT_GT(number, STDERR_FILENO);
    for (const int number : {STDIN_FILENO, STDERR_FILENO}) EXPECT_EQ(fcntl(number, F_GETFD), -1);
  });
}

TEST(Mlx5Process, UsesADeviceThatUdevRenamesAfterItHasReturned) {
  runInSandbox([] {
    SparkHost host;
    PluginPair pair;
    awaitBothHalves(pair);
    for (const Half half : kHalves) host.unplug(half);
    awaitAlert("disappeared");
    for (const Half half : kHalves) {
      const size_t before = LockedDriver()->contextsOpened;
      host.plugIn(half, half == kPort0B ? "mlx5_0" : deviceName(half));
      if (half != kPort0B) continue;
      await("the device to be found", [&] { return LockedDriver()->contextsOpened >= before + 8; });
      host.rename(half, deviceName(half));
    }
    std::this_thread::sleep_for(kAFewScans);
    EXPECT_EQ(halvesThatCarry(pair), kBothHalves);
    host.setLinkUp(kPort0B, false);
    awaitAlert(deviceName(kPort0B) + " of spark.: (the link )?went down");
  });
}

TEST(Mlx5Process, OpensNoDeviceAgainWhileItLooksForAPath) {
  runInSandbox([] {
    SparkHost host;
    PluginPair pair;
    for (const Half half : {kPort0A, kPort0B}) host.setLinkUp(half, false);
    awaitAlert("Traffic now uses TCP");
    const size_t before = LockedDriver()->contextsOpened;
    std::this_thread::sleep_for(kAFewScans);
    EXPECT_EQ(LockedDriver()->contextsOpened, before);
  });
}

}  // namespace
}  // namespace spark::mlx5
