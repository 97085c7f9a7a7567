// From readings to frames and their three forms, and the server and wire that carry a status.
#include "tools/top/frame.h"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "spark/version.h"
#include "tools/top/cluster_frame.h"
#include "topology/files.h"
#include "transport/os/posix_network.h"
#include "transport/status/status_server.h"

namespace spark {
namespace {

constexpr HalfKey kHalfA = 1;
constexpr HalfKey kHalfB = 2;

// One process, whose one peer has been sent `bytes` on each half by `when`.
TopReading readingAt(Duration when, uint64_t bytes, const std::string& peerName = "spark2") {
  PeerStatus peer{.id = 7, .linkUp = true, .settled = true, .connections = 16};
  peer.host = {.name = peerName, .halves = {{.key = 11, .name = "rocep1s0f0"}, {.key = 12, .name = "roceP2p1s0f0"}}};
  peer.paths = {{{{kHalfA}, {11}}, PathStatus::State::kInUse, "", "rocep1s0f0"},
                {{{kHalfB}, {12}}, PathStatus::State::kInUse, "", "roceP2p1s0f0"}};
  peer.carried = {{kHalfA, bytes, 0}, {kHalfB, bytes, bytes / 2}};
  return {"spark1",
          {{"0123456789abcdef", 42, "python", Time(when), Status{.peers = {peer}}}},
          {{"rocep1s0f0", kHalfA, HalfCounters{.lossEvents = static_cast<uint64_t>(when / 1s)}}}};
}

PeerStatus& onlyPeer(TopReading& reading) { return reading.processes[0].status->peers[0]; }

std::string singleSpaced(const std::string& text) {
  std::string result;
  std::istringstream words(text);
  for (std::string word; words >> word;) result += word + " ";
  return result.substr(0, result.size() - 1);
}

// Wherever its lines break. Every frame must fit 80 columns.
testing::AssertionResult shows(const auto& frame, const std::string& part) {
  std::ostringstream text;
  printFrame({.out = text, .err = text}, frame);
  for (const std::string& line : splitLines(text.str())) EXPECT_LE(line.size(), 80U) << line;
  return (singleSpaced(text.str()).find(singleSpaced(part)) != std::string::npos ? testing::AssertionSuccess()
                                                                                 : testing::AssertionFailure())
         << text.str();
}

TEST(TopFrame, GivesRatesOverTheTimeBetweenAnswers) {
  const Frame frame = makeFrame(readingAt(10s, 1'000'000'000), readingAt(12s, 25'000'000'000));
  EXPECT_TRUE(frame.healthy());
  EXPECT_TRUE(shows(frame, "roceP2p1s0f0 -> roceP2p1s0f0  in-use  sent 12 GB/s  received 6 GB/s"));
  EXPECT_TRUE(shows(frame, "12 (+2)"));
  EXPECT_FALSE(shows(frame, "network idle"));
  const Json document = toJson(frame);
  EXPECT_EQ(document["halves"][0]["sent_bytes_per_second"], 12e9);
  EXPECT_EQ(document["processes"][0]["peers"][0]["halves"][1]["received_bytes"], 12'500'000'000);
}

TEST(TopFrame, SaysThatLossIsNotWatchedWhereTheCountersAreHidden) {
  TopReading now = readingAt(2s, 100);
  EXPECT_FALSE(shows(makeFrame({}, now), "not watched"));
  now.halves[0].counters.reset();
  Status& status = *now.processes[0].status;
  status.host.halves = {{.key = kHalfA, .name = "rocep1s0f0"}};
  status.lossNotWatched = {kHalfA};
  const Frame frame = makeFrame(readingAt(1s, 100), now);
  EXPECT_TRUE(shows(frame, "packet loss is not watched on rocep1s0f0"));
  EXPECT_TRUE(shows(frame, "hidden"));
  EXPECT_EQ(toJson(frame)["processes"][0]["loss_not_watched"], Json::array({"rocep1s0f0"}));
  EXPECT_EQ(toJson(frame)["halves"][0]["counters_visible"], false);
  EXPECT_EQ(toMetrics(frame).find("retransmissions_total{"), std::string::npos);
}

TEST(TopFrame, ShowsRelayedPathsAndWhatIsForwardedForOthers) {
  const auto relaying = [](Duration when, uint64_t bytes) {
    TopReading reading = readingAt(when, 0);
    onlyPeer(reading).paths.clear();
    onlyPeer(reading).relays = {"spark3", "spark4 > spark5"};
    onlyPeer(reading).carried = {{kByRelay, bytes, 0}};
    reading.processes[0].status->forwarded = {{"spark6", "spark7", 2, 3 * bytes, 8 << 20}};
    return reading;
  };
  const Frame frame = makeFrame(relaying(1s, 0), relaying(2s, 1'000'000));
  EXPECT_TRUE(frame.healthy());
  EXPECT_TRUE(shows(frame, "relay  in-use  sent 1 MB/s  received 0 B/s  through spark3, and through spark4 > spark5"));
  EXPECT_TRUE(shows(frame, "spark6 -> spark7  2 connections  3 MB/s  8 MiB of buffers"));
  EXPECT_EQ(toJson(frame)["processes"][0]["peers"][0]["relays"][1], "spark4 > spark5");
  EXPECT_EQ(toJson(frame)["processes"][0]["forwarded"][0]["bytes_per_second"], 3e6);
  EXPECT_NE(toMetrics(frame).find("from=\"spark6\",to=\"spark7\"} 3000000\n"), std::string::npos);
}

TEST(TopFrame, TakesNoRateFromAnotherProcessOrPeer) {
  TopReading before = readingAt(10s, 0);
  onlyPeer(before).id++;
  EXPECT_FALSE(makeFrame(before, readingAt(11s, 5000)).processes[0].peers[0].moving);
  before = readingAt(10s, 0);
  before.processes[0].id[0] = 'f';
  EXPECT_FALSE(makeFrame(before, readingAt(11s, 5000)).processes[0].peers[0].moving);
}

TEST(TopFrame, TellsAnIdleNetworkFromARequestThatWaits) {
  TopReading now = readingAt(2s, 100);
  EXPECT_TRUE(shows(makeFrame(readingAt(1s, 100), now), "network idle"));
  onlyPeer(now).oldest = OpenRequest{false, 812, 4096, 43s, OpenRequest::Awaits::kMessage};
  const Frame frame = makeFrame(readingAt(1s, 100), now);
  EXPECT_TRUE(
      shows(frame, "receive 812 (up to 4096 bytes) has waited 43 s for its message, which spark2 has not sent"));
  EXPECT_FALSE(shows(frame, "network idle"));
  EXPECT_NE(toMetrics(frame).find("awaits=\"message\"} 43.000\n"), std::string::npos);
}

TEST(TopFrame, IsUnhealthyWithALostPathALostLinkOrASilentProcess) {
  TopReading now = readingAt(2s, 100);
  onlyPeer(now).paths[1].state = PathStatus::State::kLost;
  EXPECT_FALSE(makeFrame({}, now).healthy());
  now = readingAt(2s, 100);
  onlyPeer(now).linkUp = false;
  EXPECT_FALSE(makeFrame({}, now).healthy());
  now.processes[0].status.reset();
  EXPECT_FALSE(makeFrame({}, now).healthy());
  EXPECT_TRUE(makeFrame({}, {}).healthy());
}

TEST(TopFrame, DoesNotTurnHealthyOrIdleOnceEveryConnectionHasFailed) {
  TopReading now = readingAt(2s, 100);
  PeerStatus& peer = onlyPeer(now);
  peer.connections = 0;
  peer.paths[1].state = PathStatus::State::kLost;
  EXPECT_TRUE(makeFrame({}, now).healthy()) << "nothing looks for a lost path after the last connection is closed";
  peer.failure = "it has died";
  EXPECT_FALSE(makeFrame({}, now).healthy());

  peer.linkUp = false;
  const Frame frame = makeFrame({}, now);
  EXPECT_FALSE(frame.healthy());
  EXPECT_TRUE(shows(frame, "control link down"));
  EXPECT_TRUE(shows(frame, "failed: it has died"));
  EXPECT_TRUE(shows(frame, "no connection is open"));
  EXPECT_FALSE(shows(frame, "network idle"));
}

TEST(TopFrame, IsUnhealthyWithPayloadOnTcpBetweenHosts) {
  TopReading now = readingAt(2s, 100);
  PeerStatus& peer = onlyPeer(now);
  peer.onTcp = true;
  peer.host.hostId = 2;
  EXPECT_TRUE(makeFrame({}, now).healthy()) << "NCCL makes connections that it never uses";
  peer.carried.push_back({kByTcp, 0, 8});
  EXPECT_TRUE(shows(makeFrame({}, now), "data goes over TCP"));
  EXPECT_NE(toMetrics(makeFrame({}, now)).find("spark_net_healthy 0\n"), std::string::npos);
  peer.host.hostId = 0;
  EXPECT_TRUE(makeFrame({}, now).healthy()) << "two processes on one host";
}

// Four hosts of a ring, each of which has waited that long for the one before it.
ClusterFrame waitingRing(Duration age) {
  ClusterFrame cluster;
  for (uint64_t host = 0; host < 4; host++) {
    TopReading reading = readingAt(1s, 1, "named-by-hostid");
    reading.host = format("a-spark-with-a-long-name-%d", static_cast<int>(host));
    reading.halves[0].key = 100 + host;
    onlyPeer(reading).host.halves[0].key = 100 + (host + 3) % 4;
    onlyPeer(reading).host.hostId = 99;
    onlyPeer(reading).oldest = OpenRequest{.age = age};
    cluster.hosts.push_back({makeFrame({}, reading), host});
  }
  return cluster;
}

TEST(TopCluster, NamesTheHostThatTheOthersAreWaitingFor) {
  using Spoil = std::function<void(ClusterFrame&, Frame&)>;
  const std::vector<std::pair<const char*, Spoil>> cases{
      {"stopped", [](auto&, Frame& frame) { frame.processes = {{}}; }},
      {"gone", [](auto&, Frame& frame) { frame.processes.clear(); }},
      {"idle", [](auto&, Frame& frame) { frame.processes[0].peers[0].status.oldest.reset(); }},
      {"network", [](ClusterFrame& cluster, auto&) {
         cluster.hosts[3].frame.processes[0].peers[0].status.oldest->awaits = OpenRequest::Awaits::kRails;
       }}};
  for (const auto& [reason, spoil] : cases) {
    ClusterFrame cluster = waitingRing(40s);
    spoil(cluster, cluster.hosts[2].frame);
    EXPECT_TRUE(shows(
        cluster, "The job is waiting for a-spark-with-a-long-name-2 (seen by a-spark-with-a-long-name-3, for 40 s)"));
    EXPECT_EQ(toJson(cluster)["waiting_for"].size(), 1U);
    EXPECT_EQ(toJson(cluster)["waiting_for"][0]["reason"], reason);
  }
}

TEST(TopCluster, BlamesNobodyWithoutEvidence) {
  EXPECT_TRUE(findHoldups(waitingRing(1s)).empty());
  ClusterFrame cluster = waitingRing(40s);
  EXPECT_TRUE(shows(cluster, "Every rank is waiting for another"));
  cluster.hosts.pop_back();
  EXPECT_TRUE(shows(cluster, "waiting for named-by-hostid"));
  EXPECT_TRUE(shows(cluster, "not among the hosts"));
}

TEST(TopFrame, WrapsPaintedTextAndWordsOfAnyLength) {
  EXPECT_EQ(wrapped("  \033[1mone two\033[0m three\n", 10), "  \033[1mone two\033[0m\n    three\n");
  EXPECT_EQ(wrapped(std::string(14, 'x'), 8), "xxxxxxxx\n  xxxxxx\n");
}

TEST(TopFrame, KeepsAPeersNameAsText) {
  TopReading now = readingAt(1s, 1, "a\"} 1\nup{b=\"\\\033[2J");
  now.processes[0].status = decodeStatus(encodeStatus(*now.processes[0].status));
  const Frame frame = makeFrame({}, now);
  EXPECT_FALSE(shows(frame, "\033"));
  EXPECT_NE(toMetrics(frame).find(R"(peer="a\"} 1?up{b=\"\\?[2J",)"), std::string::npos) << toMetrics(frame);
}

TEST(StatusWire, RefusesEveryCutAndAnotherFormat) {
  Bytes bytes = encodeStatus(*readingAt(1s, 1).processes[0].status);
  for (size_t size = 0; size < bytes.size(); size++) EXPECT_THROW(decodeStatus(std::span(bytes).first(size)), Failure);
  bytes[0] = std::byte{9};
  try {
    decodeStatus(bytes);
    ADD_FAILURE();
  } catch (const Failure& failure) {
    EXPECT_NE(std::string(failure.what()).find(versionText()), std::string::npos);
  }
}

TEST(TopProcesses, TakesOnlyOurSocketsFromTheKernelsList) {
  EXPECT_EQ(listeningIds("Num RefCount Protocol Flags Type St Inode Path\n"
                         "0: 2 0 10000 0001 01 11 @spark-net/00000000000000aa\n"
                         "0: 3 0 00000 0001 03 12 @spark-net/00000000000000aa\n"
                         "0: 2 0 10000 0001 01 13 @spark-net/\033[2J000000000000\n"
                         "0: 2 0 10000 0001 01 14 /run/spark-net/00000000000000bb\n"),
            std::vector<std::string>{"00000000000000aa"});
}

// A server on a real socket, served by hand, whose answer is more than a socket holds.
class StatusServing : public testing::Test {
 protected:
  Duration serve(Duration now) {
    network.wait(0s);
    return server.serve(Time(1h + now), [&] {
      answers++;
      return Status{.peers = std::vector(1024, PeerStatus{.host = {.name = std::string(1000, 'n')}})};
    });
  }

  const std::string id = format("%016x", getpid());
  DescriptorTable table;
  PosixNetwork network{table};
  StatusServer server{network.listenLocally(kStatusSocketPrefix + id)};
  size_t answers = 0;
};

TEST_F(StatusServing, DeliversAnAnswerOfAnySize) {
  std::atomic<bool> done = false;
  std::thread service([&] {
    while (!done) serve(0s);
  });
  const std::vector<ProcessStatus> processes = askProcesses({id}, 60s);
  done = true;
  service.join();
  ASSERT_EQ(processes.size(), 1U);
  EXPECT_EQ(processes[0].pid, getpid());
  EXPECT_EQ(processes[0].status.value_or(Status{}).peers.size(), 1024U) << processes[0].problem;
}

TEST_F(StatusServing, AStoppedProcessKeepsItsPidOnceItsQueueIsFull) {
  TopReading before{.processes = askProcesses({id}, 0s)};
  askProcesses(std::vector(32, id), 0s);
  TopReading now{.processes = askProcesses({id}, 0s)};
  ASSERT_EQ(now.processes.at(0).pid, 0);
  keepNames(before, now);
  EXPECT_EQ(now.processes[0].pid, getpid());
  EXPECT_EQ(now.processes[0].name, before.processes.at(0).name);
}

TEST_F(StatusServing, TakesFewCallersAtATime) {
  EXPECT_EQ(serve(0s), Duration::max());
  const std::vector<ProcessStatus> unanswered = askProcesses(std::vector(12, id), 0s);
  ASSERT_EQ(unanswered.size(), 12U);
  EXPECT_NE(unanswered[0].problem.find("does not answer"), std::string::npos);
  serve(1s);
  serve(1s + StatusServer::kCallerGap / 2);
  EXPECT_EQ(answers, StatusServer::kMostCallersAtOnce);
  serve(1s + StatusServer::kCallerGap);
  EXPECT_EQ(answers, 12U);
}

}  // namespace
}  // namespace spark
