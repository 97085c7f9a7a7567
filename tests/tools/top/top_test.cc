// The real command, watching ranks that run the shipped library over the simulated fabric.
#include <gtest/gtest.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "spark/text.h"
#include "tests/contract/job.h"
#include "tests/support/subprocess.h"
#include "tools/console.h"

namespace spark::contract {
namespace {

using support::Ending;

constexpr const char* kInOtherNamespaces = "unshare --user --map-root-user --mount --pid --fork --mount-proc ";

Ending runShell(const std::string& command) {
  return support::Subprocess({"sh", "-c", command}, {.streams = support::Streams::kMerged}).wait();
}

Ending runTop(const std::string& arguments, const std::string& prefix = "") {
  return runShell(prefix + shellWord(SPARK_NET_COMMAND) + " top " + arguments);
}

// Other tests' jobs may be running too.
Json processWhere(const std::function<bool(const Json&)>& matches, const std::string& prefix = "") {
  const Ending run = runTop("--json --interval 0.1", prefix);
  const Json frame = Json::parse(run.output);
  for (const Json& process : frame["processes"])
    if (matches(process)) return process;
  throw std::runtime_error("top does not show the process: " + run.output);
}

Json processOf(pid_t pid) {
  return processWhere([&](const Json& process) { return process["pid"] == pid; });
}

// Rank 0 runs `check` once 8 MiB have passed each way.
std::string afterTraffic(const std::function<bool(Rank&)>& check) {
  return runJob({}, [&](Rank& rank) {
    const Link link = rank.link();
    link.exchange(std::vector(8, kMiB), 1);
    rank.meet();
    const bool passed = rank.index != 0 || check(rank);
    rank.meet();
    return passed;
  });
}

TEST(Top, ShowsWhatEachHalfOfARunningJobCarried) {
  EXPECT_EQ(afterTraffic([](Rank& rank) {
              const Json peer = processOf(rank.pidOf(1))["peers"].at(0);
              EXPECT_EQ(peer["host"], "node0");
              EXPECT_EQ(peer["connections"], 2);
              EXPECT_EQ(peer["halves"].size(), 2U);
              for (const Json& half : peer["halves"]) {
                EXPECT_EQ(half["state"], "in-use");
                EXPECT_EQ(half["sent_bytes"], 4 * kMiB);
                EXPECT_EQ(half["received_bytes"], 4 * kMiB);
              }
              const Ending metrics = runTop("--prometheus");
              EXPECT_EQ(metrics.status, 0);
              EXPECT_NE(metrics.output.find("half=\"roceP2p1s0f0\"} 4194304\n"), std::string::npos) << metrics.output;
              return !testing::Test::HasFailure();
            }),
            "");
}

TEST(Top, SeesAJobFromOtherMountAndPidNamespaces) {
  const char* inCi = std::getenv("CI");
  if (runShell(std::string(kInOtherNamespaces) + "true").status != 0 && (inCi == nullptr || *inCi == 0))
    GTEST_SKIP() << "this host lets no user make namespaces";
  EXPECT_EQ(afterTraffic([](Rank& rank) {
              const Json id = processOf(rank.pidOf(1))["id"];
              const Json seen = processWhere([&](const Json& other) { return other["id"] == id; }, kInOtherNamespaces);
              return seen["pid"].is_null() && seen["peers"].at(0)["connections"] == 2;
            }),
            "");
}

TEST(Top, NamesAStoppedProcessAndFails) {
  EXPECT_EQ(afterTraffic([](Rank& rank) {
              kill(rank.pidOf(1), SIGSTOP);
              const Ending run = runTop("--interval 0.1");
              kill(rank.pidOf(1), SIGCONT);
              const std::string entry = format("(pid %d)\n  it does not answer", rank.pidOf(1));
              EXPECT_NE(run.output.find(entry), std::string::npos) << run.output;
              return run.status == 1 && !testing::Test::HasFailure();
            }),
            "");
}

TEST(Top, EndsOnQOrASignalAndLeavesTheTerminalAsItWas) {
  const std::string script = R"(
import os, pty, signal, sys, termios
for end in (lambda: os.write(terminal, b"xq"), lambda: os.kill(child, signal.SIGTERM)):
    child, terminal = pty.fork()
    if child == 0:
        os.execv(sys.argv[1], [sys.argv[1], "top", "--interval", "0.1"])
    seen = b""
    while b"Press q" not in seen:
        seen += os.read(terminal, 4096)
    echoed = lambda: termios.tcgetattr(terminal)[3] & termios.ECHO != 0
    during = echoed()
    end()
    while (ended := os.waitpid(child, os.WNOHANG))[0] == 0:
        try:
            os.read(terminal, 4096)
        except OSError:
            pass
    print(during, os.WIFEXITED(ended[1]), echoed())
)";
  EXPECT_EQ(support::Subprocess({"python3", "-c", script, SPARK_NET_COMMAND}).wait().output,
            "False True True\nFalse False True\n");
}

TEST(Top, RefusesWrongUsage) {
  for (const char* arguments :
       {"--interval 0", "--interval nan", "--count -1", "--prometheus --json", "--prometheus host", "'a b'"})
    EXPECT_EQ(runTop(arguments).status, 2) << arguments;
  EXPECT_EQ(runTop("--count -1").output, "spark-net: --count: it cannot be negative. See spark-net top --help\n");
}

}  // namespace
}  // namespace spark::contract
