// `spark-net doctor HOST` and `spark-net bench HOST`, through a real sshd, as a user runs them.
#include <signal.h>

#include <cstdio>
#include <filesystem>
#include <sstream>

#include "tests/lab/cases/lab_test.h"
#include "tests/lab/rig/logins.h"

namespace spark::lab {
namespace {

using Causes = std::vector<std::string>;

class Doctor : public LabTest {
 protected:
  void TearDown() override {
    logins_.reset();
    LabTest::TearDown();
  }

  void prepare(std::string_view layout) {
    // The guests serve every case, and doctor reports what they have lost since boot.
    lab().resetRdmaCounters();
    build(layout);
    EXPECT_EQ(guest(0).run("cat /sys/class/infiniband/" + deviceName(kPort0A) + "/ports/1/hw_counters/sent_pkts"),
              "0\n");
    logins_.emplace(lab(), Environment{{"LD_LIBRARY_PATH", pluginFolder()}});
    // A guest reads a program from the host the first time that it runs it, which is no part of any figure.
    if (measuring()) start({"doctor", "spark1", "--no-traffic"}).wait();
  }

  static std::string pluginFolder() { return std::filesystem::path(LAB_PLUGIN).parent_path(); }

  static Job start(std::vector<std::string> words) {
    words.insert(words.begin(), SPARK_NET_COMMAND);
    return guest(0).start(Logins::asUser(shellCommand({{"LD_LIBRARY_PATH", pluginFolder()},
                                                       {"NCCL_NET_PLUGIN", "spark"},
                                                       {"NCCL_SOCKET_IFNAME", interfaceName(kManagement)}},
                                                      words)));
  }

  // Every host is named, this one too.
  static Transcript doctor(const std::vector<std::string>& options = {}) {
    std::vector<std::string> words{"doctor"};
    for (int node = 0; node < std::ssize(lab().layout().nodes); ++node) words.push_back(guest(node).hostName());
    words.insert(words.end(), options.begin(), options.end());
    const Stopwatch watch;
    const Transcript transcript = start(words).wait(180s);
    lastTook_ = watch.elapsed();
    if (full()) std::printf("After %.1f s, %s", lastTook_.count(), transcript.text().c_str());
    return transcript;
  }

  static void noteTime() { figureAtMost("doctor took", lastTook_.count(), 15, "s"); }

  // A machine that is busy with something else can make a half slow, which only a measuring run may hold against it.
  static Causes causesIn(const Transcript& transcript) {
    Causes causes;
    std::istringstream lines(transcript.output);
    for (std::string line; std::getline(lines, line);) {
      std::string kind, cause;
      std::istringstream(line) >> kind >> cause;
      if ((kind == "PROBLEM" || kind == "advice") && (measuring() || !cause.starts_with("slow-")))
        causes.push_back(cause);
    }
    return causes;
  }

  static Transcript expectOnly(const std::string& cause) {
    const Transcript transcript = doctor();
    EXPECT_EQ(causesIn(transcript), Causes{cause}) << transcript.text();
    return transcript;
  }

  static Transcript expectAllClear(const std::vector<std::string>& options = {}) {
    const Transcript transcript = doctor(options);
    EXPECT_EQ(causesIn(transcript), Causes{}) << transcript.text();
    EXPECT_EQ(transcript.status, mentions(transcript.output, "PROBLEM") ? 1 : 0) << transcript.text();
    EXPECT_TRUE(mentions(transcript.output, "both halves, MTU 4096"));
    return transcript;
  }

  static void expectBench(const std::vector<std::string>& words) {
    const std::string sweep = start(words).succeed();
    if (full()) std::fputs(sweep.c_str(), stdout);
    for (const char* part : {"-> rocep1s0f0", "-> roceP2p1s0f0", "\n  64 KiB ", "none was wrong"})
      EXPECT_TRUE(mentions(sweep, part));
  }

  // The lines under each "Run on HOST:", exactly as they were printed.
  static void paste(const Transcript& transcript) {
    std::istringstream lines(transcript.output);
    Guest* target = nullptr;
    int pasted = 0;
    for (std::string line; std::getline(lines, line);) {
      if (target != nullptr && line.starts_with("    ")) {
        target->run(Logins::asUser(line));
        ++pasted;
        continue;
      }
      target = nullptr;
      for (int node : {0, 1})
        if (line == "  Run on " + guest(node).hostName() + ":") target = &guest(node);
    }
    EXPECT_GT(pasted, 0) << transcript.text();
  }

  static int agentsOn(int node) {
    return std::stoi(guest(node).run("cat /proc/[0-9]*/comm 2>/dev/null | grep -cx spark-net || true"));
  }

 private:
  static inline Seconds lastTook_{};
  std::optional<Logins> logins_;
};

TEST_F(Doctor, AHealthyPairIsAllClearAndBenchChecksItsData) {
  prepare("SubnetPerHalf");
  const std::string output = expectAllClear().output;
  noteTime();
  EXPECT_TRUE(mentions(output, "spark0 port 0  ======  spark1 port 0"));
  EXPECT_TRUE(mentions(output, "\n  together "));
  expectBench({"bench", "spark1", "--min-size", "64K", "--max-size", "64K"});
}

TEST_F(Doctor, BenchSweepsItsDefaultSizes) {
  prepare("SubnetPerHalf");
  expectBench({"bench", "spark1"});
}

TEST_F(Doctor, NamesCrossedCables) {
  prepare("TwoCablesCrossed");
  const Transcript transcript = expectOnly("cables-crossed");
  noteTime();
  EXPECT_EQ(transcript.status, 1);
  EXPECT_TRUE(mentions(transcript.output, "spark0 port 0  ======  spark1 port 1"));
  EXPECT_TRUE(mentions(transcript.output, "swap the cables in ports 0 and 1 of spark0"));
  for (Nic half : kHalves)
    guest(0).rewire(half, [](Attachment& attachment) { attachment.wire = 1 - *attachment.wire; });
  expectAllClear({"--no-traffic"});
}

TEST_F(Doctor, NamesAHalfWithNoAddressAndItsRemedyMendsIt) {
  prepare("SecondHalfBareOnOneEnd");
  const Transcript transcript = expectOnly("half-without-address");
  noteTime();
  EXPECT_TRUE(mentions(transcript.output, "192.168.101.11/24"));
  paste(transcript);
  expectAllClear({"--no-traffic"});
}

TEST_F(Doctor, NamesAWireThatDropsJumboFrames) {
  prepare("WireDropsJumboFrames");
  EXPECT_TRUE(mentions(expectOnly("jumbo-frames-dropped").output, "lowered the RDMA MTU to 1024"));
  noteTime();
}

TEST_F(Doctor, NamesAHalfThatLosesPackets) {
  prepare("SubnetPerHalfWithStrictArp");
  guest(0).rewire(kPort0B, [](Attachment& attachment) { attachment.loss = 0.05; });
  EXPECT_TRUE(mentions(expectOnly("lossy-path").output, "packets are lost between roceP2p1s0f0 on spark0"));
  noteTime();
}

TEST_F(Doctor, NamesAnMtuMismatchAndItsRemedyMendsIt) {
  prepare("EthernetMtuOnOneEnd");
  paste(expectOnly("mtu-mismatch"));
  expectAllClear();
}

// Which half answers first is chance, so the wrong answer is put in place.
TEST_F(Doctor, NamesArpFluxAndItsRemedyMendsIt) {
  prepare("OneSubnet");
  const std::string wrongMac = guest(1).run("cat /sys/class/net/" + interfaceName(kPort0A) + "/address");
  const auto forBothHalves = [](const std::string& verb, const std::string& rest) {
    for (Nic half : {kPort0A, kPort0B})
      guest(0).run("ip neighbour " + verb + " 192.168.100.15 dev " + interfaceName(half) + rest);
  };
  forBothHalves("replace", " lladdr " + wrongMac);
  const Transcript transcript = expectOnly("arp-flux");
  forBothHalves("delete", "");
  paste(transcript);
  expectAllClear();
}

TEST_F(Doctor, NamesASlowHalf) {
  prepare("SubnetPerHalf");
  guest(1).shape(kPort0B, kHalfMbps / 8);
  EXPECT_TRUE(mentions(doctor().output, "a half is slow, although its counters show no errors, between"));
}

TEST_F(Doctor, NamesAFirewall) {
  prepare("SubnetPerHalf");
  for (int node : {0, 1})
    for (Nic nic : kAllNics) guest(node).rewire(nic, [](Attachment& attachment) { attachment.firewall = {{22}}; });
  expectOnly("control-link-blocked");
}

// The plugin gets through by the cable, but NCCL's bootstrap takes one interface only.
TEST_F(Doctor, NamesAFirewallThatIsOpenOnlyOnTheCable) {
  prepare("SubnetPerHalf");
  for (int node : {0, 1}) guest(node).rewire(kManagement, [](Attachment& attachment) { attachment.firewall = {{22}}; });
  EXPECT_TRUE(
      mentions(expectOnly("bootstrap-blocked").output, "spark0 cannot connect to 10.77.0.11 on enP7s7 of spark1"));
}

TEST_F(Doctor, LeavesNothingRunningWhenItIsKilled) {
  prepare("SubnetPerHalf");
  for (int signal : {SIGINT, SIGKILL}) {
    Job bench = start({"bench", "spark1", "--seconds", "60", "--timeout", "600"});
    ASSERT_TRUE(eventually([&] { return mentions(bench.transcript().errors, "Measuring"); }));
    EXPECT_EQ(agentsOn(1), 1);
    bench.signal(signal);
    EXPECT_TRUE(eventually([] { return agentsOn(0) + agentsOn(1) == 0; }));
  }
}

TEST_F(Doctor, GivesTheOrderOfARing) {
  prepare("RingOf4");
  EXPECT_TRUE(mentions(expectAllClear().output, "this order: spark0 spark1 spark2 spark3"));
}

}  // namespace
}  // namespace spark::lab
