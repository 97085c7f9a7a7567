// The real command over the drop-in fabric, with a stand-in for ssh. Speeds there mean nothing, and none is judged.
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "tests/support/temporary_folder.h"
#include "tests/unit/topology/hosts.h"
#include "tools/cluster/surveying.h"

namespace spark::cluster {
namespace {

using test::Names;
using test::says;

constexpr Duration kPatience = 90s;

bool eventually(const std::function<bool()>& holds) {
  for (const Time deadline = SteadyClock().now() + kPatience; !holds(); std::this_thread::sleep_for(10ms))
    if (SteadyClock().now() > deadline) return false;
  return true;
}

std::string contentsOf(const std::string& path) {
  std::string text;
  std::getline(std::ifstream(path), text, '\0');
  return text;
}

// One that has ended may stay unreaped where nothing adopts orphans.
bool isRunning(pid_t process) {
  const std::string status = contentsOf(format("/proc/%d/stat", process));
  return !status.empty() && status.find(") Z") == std::string::npos;
}

size_t countOf(const std::string& text, const std::string& part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) count++;
  return count;
}

class ClusterCommand : public testing::Test {
 protected:
  struct Ending {
    int status = -1;
    std::string output;
    std::string errors;
  };

  void SetUp() override {
    // --ssh is split at spaces, which the source folder's name may have.
    set("PATH", std::string(SPARK_STAND_IN_FOLDER ":") + std::getenv("PATH"));
    set("LD_LIBRARY_PATH", SPARK_FABRIC_FOLDER);
    set("SPARK_FABRIC_DIR", folder_.path());
    set("NCCL_SOCKET_IFNAME", "lo");
    set("NCCL_HOSTID", "node0");
    cluster("switch", 2);
    std::signal(SIGINT, SIG_DFL);  // a script's background jobs ignore it, and so would the command
  }

  static void set(const char* name, const std::string& value) { setenv(name, value.c_str(), 1); }

  static void cluster(const std::string& layout, int nodes) {
    set("SPARK_FABRIC_LAYOUT", layout);
    set("SPARK_FABRIC_NODES", std::to_string(nodes));
  }

  // Not a support::Subprocess, which would itself kill what the command leaves running.
  std::unique_ptr<Child> start(const std::string& arguments) const {
    return std::make_unique<Child>(Names{
        "sh", "-c", R"(echo $$ >"$1/caller.pid"; exec "$0" )" + arguments + R"( --ssh stand-in-ssh 2>"$1/errors")",
        SPARK_NET_COMMAND, folder_.path()});
  }

  std::string errors() const { return folder_.read("errors"); }
  pid_t processOf(const std::string& name) const { return std::atoi(folder_.read(name + ".pid").c_str()); }

  // Never 0, which would mean every process of this group.
  void signalTo(const std::string& name, int signal) const {
    ASSERT_TRUE(eventually([&] { return processOf(name) > 0; }));
    kill(processOf(name), signal);
  }

  Ending finish(Child& child) const {
    const int status = child.awaitStatus(kPatience).value_or(-1);
    return {status, child.output(), errors()};
  }

  Ending run(const std::string& arguments) const { return finish(*start(arguments)); }

  void expectRefusal(const std::string& arguments, int status, const Names& phrases) const {
    const Ending ending = run(arguments);
    EXPECT_EQ(ending.status, status) << arguments;
    EXPECT_TRUE(says(ending.errors, phrases)) << arguments;
  }

  // Returns once both agents are in the middle of a long run.
  std::unique_ptr<Child> startLongBench(const std::string& more = "") const {
    std::filesystem::remove(folder_.path() + "/errors");
    std::unique_ptr<Child> child = start("bench node1 --seconds 60 " + more);
    EXPECT_TRUE(eventually([&] { return says(errors(), {"Measuring"}) || child->awaitStatus(0s); }));
    EXPECT_EQ(child->awaitStatus(0s), std::nullopt) << errors();
    return child;
  }

  // Its own agent, and each ssh.
  std::vector<pid_t> everyProcess() const {
    const pid_t caller = processOf("caller");
    std::vector<pid_t> processes{processOf("node1")};
    for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
      const pid_t process = std::atoi(entry.path().filename().c_str());
      if (process > 0 && says(contentsOf(entry.path() / "status"), {format("\nPPid:\t%d\n", caller)}))
        processes.push_back(process);
    }
    return processes;
  }

  const support::TemporaryFolder folder_;
};

TEST_F(ClusterCommand, DoctorMeasuresEachHalfAndBothEachWay) {
  const Ending ending = run("doctor node1 --seconds 0.05 --json");
  EXPECT_EQ(ending.errors, "");
  EXPECT_TRUE(says(ending.output, {R"("from": "node0")", R"("to": "node1")", R"("to_half": "roceP2p1s0f0")",
                                   R"("ceiling_bytes_per_s": 24509334610)", R"("cabling",)"}));
  EXPECT_EQ(countOf(ending.output, R"("failure": null)"), 3);
  for (const char* absent : {"_per_s\": null", "_per_s\": 0,", "lossy-path", "transfer-failed"})
    EXPECT_EQ(countOf(ending.output, absent), 0) << absent << ending.output;
  EXPECT_TRUE(eventually([&] { return !isRunning(processOf("node1")); }));
}

TEST_F(ClusterCommand, DoctorFindsTheOrderOfARing) {
  cluster("ring", 4);
  EXPECT_TRUE(says(run("doctor node2 node0 node1 node3 --no-traffic").output,
                   {"node0 port 0  ======  node1 port 1  both halves, MTU 4096", "this order: node2 node1 node0 node3",
                    "advice ring-diagonal", "measured speed (--no-traffic)"}));
}

TEST_F(ClusterCommand, DoctorNamesHostsWithNoPath) {
  cluster("no-path", 2);
  const Ending ending = run("doctor node1");
  EXPECT_EQ(ending.status, 1);
  EXPECT_TRUE(says(ending.output, {"PROBLEM no-path on node0, node1", "Tried: rocep1s0f0", "none of these hosts"}));
}

TEST_F(ClusterCommand, DoctorNamesEachHostThatDoesNotStartAndChecksTheRest) {
  cluster("switch", 3);
  const Ending ending = run("doctor unreachable password stranger flooding future chatty1 patched2 --no-traffic");
  EXPECT_EQ(ending.status, 1);
  EXPECT_TRUE(says(ending.output, {"host-unreachable on unreachable", "No route to host",
                                   "ssh-needs-password on password", "ssh-copy-id password", "ssh-host-key on stranger",
                                   "login-noise on flooding", "version-mismatch on future", "0.1.99 on node2",
                                   "node0 port 0  ==+===  a switch", "node1 port 0  ==+", "node2 port 0  ==+"}));
}

TEST_F(ClusterCommand, TheHeadsVariablesReachEveryHost) {
  set("NCCL_IB_HCA", "rocep1s0f1");
  const Ending ending = run("doctor node1 --no-traffic");
  unsetenv("NCCL_IB_HCA");
  EXPECT_TRUE(says(ending.output,
                   {"does not set them: NCCL_IB_HCA", "hca-list-wrong on node0, node1", "both halves, MTU 4096"}));
}

TEST_F(ClusterCommand, BadUsageAndBadHostsGetTheirRemedy) {
  expectRefusal("doctor node1 node1", 2, {"node1 is named twice"});
  expectRefusal("doctor node1 alias1", 2, {"node1 and alias1 are the same host"});
  expectRefusal("doctor node0", 2, {"node0 is this host"});
  expectRefusal("bench \"$(uname -n)\"", 2, {"is this host"});
  expectRefusal("bench 'node1;true'", 2, {"is not a host"});
  expectRefusal("bench node1 --min-size 1M --max-size 1K", 2, {"more than --max-size"});
  expectRefusal("doctor node1 --seconds 1e9", 2, {"must be from 0.05 to 60"});
  expectRefusal("bench node1 --remote-path '/no such/spark-net'", 1, {"has no spark-net", "--remote-path"});
  expectRefusal("bench babbling", 1, {"babbling sent something that is not an answer: \"?[2Jhello\""});
}

TEST_F(ClusterCommand, AHostThatHangsIsGivenUp) { expectRefusal("bench hanging --timeout 2", 1, {"raise --timeout"}); }

TEST_F(ClusterCommand, BenchSweepsAndChecks) {
  const Ending text = run("bench node1 --min-size 8 --max-size 64K --seconds 0.01");
  EXPECT_EQ(text.status, 0) << text.errors << text.output;
  EXPECT_TRUE(
      says(text.output, {"The ceiling is 24.51 GB/s", "\n  8 B ", "\n  64 KiB ", "99th pct", "none was wrong"}));
  EXPECT_TRUE(says(text.errors, {"Measuring 8 B, size 1 of 8"}));

  // The smaller is not striped, so its shares depend on the connections' homes.
  for (const std::string bytes : {"4096", "262144"}) {
    const Ending json =
        run(format("bench node1 --min-size %s --max-size %s --seconds 0.01 --json", bytes.c_str(), bytes.c_str()));
    EXPECT_TRUE(
        says(json.output, {R"("bytes": )" + bytes, R"("checked_in_full": )", R"("wrong": 0)", R"("median_us": )"}));
    EXPECT_EQ(countOf(json.output, " 0.0,") + countOf(json.output, " 0.0\n"), 0)
        << "each half has a share: " << json.output;
  }
}

TEST_F(ClusterCommand, MessagesThatAreNotWhatWasExpectedAreCounted) {
  AgentPool agents({.ssh = "stand-in-ssh"}, {"node1"}, SPARK_NET_COMMAND);
  ASSERT_EQ(joinSessions(agents, {{0, 1, {SessionPlan{}}, {SessionPlan{}}}})[0][0].failure, "");
  for (const Run::Kind kind : {Run::Kind::kStream, Run::Kind::kPingPong}) {
    for (const uint64_t seed : {1, 2}) {
      const cluster::Run sent{.kind = kind, .sends = true, .bytes = 4096, .check = Run::Check::kEnds, .seed = 1};
      const cluster::Run expected{
          .kind = kind, .receives = true, .bytes = 4096, .check = Run::Check::kEnds, .seed = seed};
      const Outcome outcome = agents.ask<Outcome>({{0, sent}, {1, expected}}, kPatience)[1];
      EXPECT_GT(outcome.checked, 0);
      EXPECT_EQ(outcome.wrong, seed == 1 ? 0 : outcome.checked);
    }
  }
}

TEST_F(ClusterCommand, NothingIsLeftRunningAfterASignal) {
  for (const int signal : {SIGINT, SIGKILL}) {
    const std::unique_ptr<Child> child = startLongBench("--timeout 600");
    const std::vector<pid_t> processes = everyProcess();
    ASSERT_EQ(processes.size(), 3);
    signalTo("caller", signal);
    EXPECT_EQ(finish(*child).status, 128 + signal);
    EXPECT_TRUE(eventually([&] { return std::none_of(processes.begin(), processes.end(), isRunning); }));
  }
}

// An agent that is idle writes nothing, and so learns from its input alone.
TEST_F(ClusterCommand, NothingIsLeftRunningAfterAKillDuringLogin) {
  const std::unique_ptr<Child> child = start("doctor node1 hanging --timeout 600");
  ASSERT_TRUE(eventually([&] { return processOf("node1") > 0 && processOf("hanging") > 0; }));
  signalTo("caller", SIGKILL);
  EXPECT_TRUE(eventually([&] { return !isRunning(processOf("hanging")); }));

  Child agent({SPARK_NET_COMMAND, "agent"});
  agent.closeInput();
  EXPECT_EQ(agent.awaitStatus(kPatience), 0);
  EXPECT_TRUE(eventually([&] { return !isRunning(processOf("node1")); }));
}

// As when the caller's host loses power, and no connection is closed.
TEST_F(ClusterCommand, AnAgentEndsWhenItsCallerFallsSilent) {
  Child agent({SPARK_NET_COMMAND, "agent"});
  agent.send(encodeLine(Describe{.silenceLimit = 100ms}) + "\n");
  EXPECT_EQ(agent.awaitStatus(30s), 1);
  EXPECT_TRUE(says(agent.lastWords(), {"gone silent"}));
}

TEST_F(ClusterCommand, AnAgentThatDiesIsNamed) {
  const std::unique_ptr<Child> child = startLongBench();
  signalTo("node1", SIGKILL);
  const Ending ending = finish(*child);
  EXPECT_EQ(ending.status, 1);
  EXPECT_TRUE(says(ending.errors, {"the connection to node1 has ended"}));
}

}  // namespace
}  // namespace spark::cluster
