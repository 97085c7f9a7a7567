// What users and peers can type, and the contents of checked messages.
#include "tests/unit/topology/hosts.h"
#include "tools/cluster/backoff.h"
#include "tools/cluster/pattern.h"
#include "tools/cluster/session.h"
#include "tools/cluster/sweep.h"
#include "tools/cluster/tcp_ports.h"

namespace spark::cluster {
namespace {

TEST(HostNames, WhatSshOrAShellCouldMisreadIsRefused) {
  EXPECT_NO_THROW(checkHostNames({"spark-2", "me@spark-3.local", "fe80::1%enP7s7", "ssh://me@[fd00::1]:2222"}));
  for (const std::string& name :
       test::Names{"", "-v", "me@-v", "me@", "a b", "a,b", "a;b", "$(a)", "a'b", "a\nb", std::string(256, 'a')})
    EXPECT_THROW(checkHostNames({name}), Failure) << name;
  EXPECT_THROW(checkHostNames({"a", "b", "a"}), Failure);

  std::vector<std::string> many;
  while (many.size() < kMaxHosts) many.push_back(format("spark-%zu", many.size()));
  EXPECT_NO_THROW(checkHostNames(many));
  many.emplace_back("one-more");
  EXPECT_THROW(checkHostNames(many), Failure);
}

TEST(HostNames, TheHostFollowsTheEndOfOptionsAndThePathIsQuoted) {
  const Access access{.ssh = "ssh -p 2222", .remotePath = "/opt/my tools/spark-net"};
  EXPECT_EQ(access.command("spark-2", "/usr/bin/spark-net"),
            (test::Names{"ssh", "-p", "2222", "-T", "-o", "BatchMode=yes", "--", "spark-2",
                         "exec '/opt/my tools/spark-net' agent"}));
}

TEST(HostNames, LoopbackIsThisHostUnlessSshMayTunnel) {
  EXPECT_TRUE(Access().namesThisHost("me@localhost"));
  EXPECT_FALSE(Access{.ssh = "ssh -p 2222"}.namesThisHost("localhost"));
  EXPECT_FALSE(Access().namesThisHost("some-other-spark"));
}

TEST(AgentProtocol, TextFromAPeerArrivesPrintable) {
  EXPECT_EQ(std::get<Refusal>(decodeLine(encodeLine(Refusal{"a\033[2J\nb"}))).why, "a?[2J?b");
  EXPECT_EQ(Greeting::from("spark-net agent, protocol 7, release 1\033[2J")->version, "1?[2J");
}

TEST(AgentProtocol, WhatIsCutShortOrOutOfRangeIsRefused) {
  const std::string line = encodeLine(Outcome{.mbps = 5, .sent = {{1, 2}}, .failure = "none"});
  EXPECT_EQ(std::get<Outcome>(decodeLine(line)).sent.at(0).bytes, 2);
  for (size_t length = 0; length < line.size(); length++) EXPECT_THROW(decodeLine(line.substr(0, length)), Failure);
  for (const std::string& bad :
       {line + "00", std::string("{\"no-such-kind\":[]}"), std::string("{\"refusal\":[1]}"),
        std::string("{\"description\":[\"a\",1,4294967296]}"), std::string(100, '['), encodeLine(Outcome{.mbps = -1}),
        encodeLine(cluster::Run{.bytes = 12}), encodeLine(cluster::Run{.bytes = 2 * kLargestMessage}),
        encodeLine(cluster::Run{.kind = Run::Kind::kPingPong}), encodeLine(cluster::Run{.duration = 1h})})
    EXPECT_THROW(decodeLine(bad), Failure) << bad;

  std::string endless(kMaxLineBytes + 1, '0');
  EXPECT_THROW(takeLine(endless), Failure);
}

TEST(TcpPorts, AnswerWhileTheyAreOpen) {
  TcpPorts ports;
  const CallPorts request{ports.open({{*Address::parse("127.0.0.1")}}).ports};
  EXPECT_EQ(callPorts(request).failures, test::Names{""});
  EXPECT_EQ(ports.open({{*Address::parse("192.0.2.1")}}).ports.at(0).number, 0) << "it is not this host's";
  EXPECT_EQ(callPorts(request).failures, test::Names{"Connection refused"});
}

TEST(Patterns, AWrongStaleOrShiftedWordIsSeen) {
  std::vector<uint64_t> words(64);
  const Pattern pattern(1, 5);
  pattern.fill(words, Run::Check::kEveryByte);
  EXPECT_TRUE(pattern.matches(words, Run::Check::kEveryByte));
  EXPECT_FALSE(Pattern(1, 6).matches(words, Run::Check::kEnds));
  EXPECT_FALSE(Pattern(2, 5).matches(words, Run::Check::kEnds));
  EXPECT_FALSE(pattern.matches(std::span(words).subspan(16), Run::Check::kEveryByte));
  for (size_t at = 0; at < words.size(); at++) {
    words[at] ^= 1;
    EXPECT_FALSE(pattern.matches(words, Run::Check::kEveryByte));
    EXPECT_EQ(pattern.matches(words, Run::Check::kEnds), at != 0 && at != words.size() - 1);
    words[at] ^= 1;
  }
}

TEST(Sizes, AreParsedAndSwept) {
  EXPECT_EQ(parseSize("--max-size", "64"), 64);
  EXPECT_EQ(parseSize("--max-size", "4K"), 4096);
  EXPECT_EQ(parseSize("--max-size", "256M"), kLargestMessage);
  for (const char* bad : {"", "0", "7", "-8", "1.5M", "257M", "1G", "K", "17592186044417M", "99999999999999999999"})
    EXPECT_THROW(parseSize("--max-size", bad), Failure) << bad;
  EXPECT_EQ(sizesToSweep({.smallest = 16, .largest = 512}), (std::vector<uint64_t>{16, 64, 256, 512}));
}

TEST(Narrowing, AMeasuredHalfKeepsNoIpv4AddressThatItsPathAvoids) {
  test::Node node = test::Node::spark(1).oneSubnet();
  const HalfKey half = node.key(test::kB0);
  const Candidate path{.local = {half, node.host.halves[test::kB0].gids[1].gid}, .mtu = 1024};
  narrow(node.host, {SessionPlan::Purpose::kMeasure, {half}, {path}});
  ASSERT_EQ(node.host.halves.size(), 1);
  EXPECT_EQ(node.host.halves[0].mtu, 1024);
  EXPECT_EQ(node.host.halves[0].gids.size(), 2);
  for (const GidEntry& entry : node.host.halves[0].gids) EXPECT_TRUE(entry.gid.address.isV6LinkLocal());
}

// A model of two ends that can move messages only while both are awake, and a window more when one wakes to find
// grants. Returns the share of a run for which both were, if one of them is held up at its start.
double shareAwakeTogether(Duration heldUp) {
  constexpr Duration kTick = 10us;
  constexpr Duration kRun = 250ms;
  constexpr Duration kWindow = 170us;  // 4 MiB at a port's speed
  std::array<Duration, 2> wakes{0us, heldUp};
  std::array<Duration, 2> busyUntil{kWindow, heldUp + kWindow};
  Duration together{};
  for (Duration now{}; now < kRun; now += kTick) {
    if (now >= std::max(wakes[0], wakes[1])) {
      together += kTick;
      busyUntil.fill(now + kWindow);
    }
    for (size_t end = 0; end < wakes.size(); end++) {
      if (now < wakes[end] || backoffAfter(now - busyUntil[end], false) != Backoff::kNap) continue;
      wakes[end] = now + kNapTime;
      busyUntil[end] = wakes[end] + kWindow;
    }
  }
  return 1.0 * together / kRun;
}

TEST(Resting, TwoEndsOnANicDoNotTakeTurnsToNap) {
  for (Duration heldUp{}; heldUp < 4ms; heldUp += 100us) EXPECT_GT(shareAwakeTogether(heldUp), 0.97) << heldUp.count();
  EXPECT_EQ(backoffAfter(1s, false), Backoff::kNap);
  EXPECT_EQ(backoffAfter(1ms, true), Backoff::kNap);
}

}  // namespace
}  // namespace spark::cluster
