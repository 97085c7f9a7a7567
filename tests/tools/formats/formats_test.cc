// The bytes that pass between builds. Each version of a format has a file here, which is never edited: to change a
// format, raise its version, and save what the failing test prints as the file of the new one.
#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "spark/version.h"
#include "tests/unit/transport/samples.h"
#include "tools/cluster/protocol.h"
#include "transport/control/framed_socket.h"
#include "transport/control/greeting.h"
#include "transport/data/rdma_rails.h"
#include "transport/data/relay_rails.h"
#include "transport/data/tcp_rails.h"
#include "transport/status/status_format.h"

namespace spark {
namespace {

std::string hexLine(const std::string& name, std::span<const std::byte> bytes) {
  std::string line = name + " ";
  for (const std::byte byte : bytes) line += format("%02x", static_cast<unsigned>(byte));
  return line + "\n";
}

template <class Record>
std::string recordLine(const std::string& name, const Record& record) {
  return hexLine(name, std::as_bytes(std::span(&record, 1)));
}

void expectGolden(const char* name, int version, const std::string& actual) {
  const std::string file = format("%s-%d.golden", name, version);
  std::ostringstream golden;
  golden << std::ifstream(GOLDEN_FOLDER "/" + file).rdbuf();
  EXPECT_TRUE(golden.str() == actual) << "the format is not that of " << file << ". It is:\n" << actual;
}

class RecordingSocket final : public Socket {
 public:
  explicit RecordingSocket(Bytes& written) : written_(written) {}

  int dialResult() override { return 0; }
  Transferred read(std::span<std::byte> /*into*/) override { return {}; }
  Transferred write(std::span<const std::byte> head, std::span<const std::byte> /*body*/) override {
    written_.insert(written_.end(), head.begin(), head.end());
    return {head.size()};
  }
  bool stalled() override { return false; }
  Address remoteAddress() const override { return {}; }
  void unwatch() override {}
  void resetOnClose() override {}

 private:
  Bytes& written_;
};

TEST(Formats, OfThePeerProtocolAreThoseOfItsVersion) {
  HandleBytes handle = encodeHandle(samples::handle());
  std::fill_n(&handle[sizeof kMagic + sizeof kProtocolVersion], sizeof commitNumber(), std::byte{});
  Bytes frame;
  FramedSocket framed(std::make_unique<RecordingSocket>(frame));
  framed.write(2, 1, encodeMessage(Ping{}));
  framed.flush();

  std::string text = hexLine("handle", handle) + recordLine("auth", AuthRecord{.token = {1, 2}}) +
                     recordLine("welcome", Welcome{.callee = 1, .shortage = 2}) +
                     recordLine("claim", Claim{.caller = 1, .connection = 2, .epoch = 3}) + hexLine("frame", frame) +
                     recordLine("grant", Grant{.address = 1, .room = 2, .keys = {3, 4}, .tag = 5}) +
                     recordLine("grant-slot-bytes", uint32_t{sizeof(GrantSlot)}) +
                     recordLine("requests", uint32_t{kMaxRequests}) + recordLine("striped-bit", kStripedBit);
  for (const TcpRecord::Kind kind : {TcpRecord::kGrant, TcpRecord::kMessage, TcpRecord::kArrived})
    text += recordLine("tcp", TcpRecord{.number = 3, .bytes = 4, .kind = kind});
  for (const RelayRecord::Kind kind : {RelayRecord::kGrant, RelayRecord::kArrived})
    text += recordLine("relay", RelayRecord{.number = 3, .bytes = 4, .kind = kind});
  text += recordLine("piece-bytes", kPieceBytes) + recordLine("record-slot-bytes", kRecordSlotBytes);
  for (const Message& message : samples::messages()) text += hexLine("message", encodeMessage(message));
  expectGolden("peer", kProtocolVersion, text);
}

Candidate sampleCandidate() {
  return {{1, {samples::address("192.0.2.1")}}, {2, {samples::address("192.0.2.2")}}, 4096, 3, true, false};
}

TEST(Formats, OfAStatusIsThatOfItsVersion) {
  const PeerStatus peer{.id = 1,
                        .host = samples::host(2),
                        .linkUp = true,
                        .onTcp = true,
                        .paths = {{sampleCandidate(), PathStatus::State::kLost, "why", "roce"}},
                        .relays = {"a > b"},
                        .carried = {{2, 3, 4}},
                        .connections = 5,
                        .failure = "failed",
                        .recoveries = 6,
                        .resent = 7,
                        .oldest = OpenRequest{true, 8, 9, 10ns, OpenRequest::Awaits::kRails}};
  const Bytes bytes = encodeStatus({samples::host(1), {11}, {peer}, {{12ns, "a line"}}, {{"c", "d", 13, 14, 15}}});
  const Bytes head = Serializer().write(kStatusFormat, std::string(versionText())).take();
  ASSERT_TRUE(std::equal(head.begin(), head.end(), bytes.begin())) << "every version begins so";
  expectGolden("status", kStatusFormat, hexLine("status", std::span(bytes).subspan(head.size())));
}

TEST(Formats, OfTheAgentProtocolAreThoseOfItsVersion) {
  namespace agent = cluster;
  const Candidate path = sampleCandidate();
  const agent::SessionHandle handle{{1, 2}};
  const FailedProbe failed{path, FailedProbe::Cause::kQpError, true, "why"};
  const std::vector<agent::Message> messages{
      agent::Describe{{"A=b"}, 1ns},
      agent::Description{"spark", 1, 2},
      agent::Examine{},
      agent::Examined{{.version = "any", .host = {.name = "spark"}}},
      agent::OpenSessions{{{agent::SessionPlan::Purpose::kJob, {1}, {path}}}},
      agent::Handles{{handle}},
      agent::PollProbes{{{handle}}},
      agent::ProbeResults{{{{{1, true, {path}, {failed}}}, {"why"}}}},
      agent::Join{{handle}},
      agent::Joined{{{{path}, "why"}}},
      agent::Run{4, agent::Run::Kind::kPingPong, true, false, 8, agent::Run::Check::kEveryByte, 5, 6ns},
      agent::Outcome{1, 2, 3ns, 4ns, 5, 6, {{7, 8}}, {9, 10, 11}, {"a line"}, "why"},
      agent::Refusal{"why"},
      agent::ListGpuUsers{},
      agent::GpuUsers{{"python3"}},
      agent::StartRank{agent::StartRank::Network::kPlugin, {"A=b"}, "image", "nccl", "mine", 1, 2, 3, 4s},
      agent::JoinRanks{{1, 2}},
      agent::TimeCollective{{nccl::Collective::kAllGather, 1, agent::Launch::kGraph}, 2, TunerChoice{1, 2, 3}, 4},
      agent::AwaitRank{},
      agent::StopRank{},
      agent::RankReport{agent::RankReport::State::kUnable, "why", agent::RankFacts{"gpu", 1, 2, "nccl", {3}}, 4ns,
                        TunerChoice{1, 2, 3}},
      agent::StoreProfile{"spark1"},
      agent::ProfileStored{"path", "spark1"},
      agent::OpenPorts{{path.local.gid.address}},
      agent::OpenedPorts{{{path.local.gid.address, 1}}},
      agent::CallPorts{{{path.local.gid.address, 1}}},
      agent::CalledPorts{{"why"}},
      agent::ReadJobs{},
      TopReading{"spark",
                 {{"id", 1, "python", Time(2ns), Status{.peers = {{.id = 3}}}, "why"}},
                 {{"roce", 4, HalfCounters{5}}}},
      agent::SetupOrder{agent::SetupOrder::Step::kApply, {"a", "b", {{"eth", "c", 1}}, true, false}, 2ns, 3, {4}, {5}},
      agent::SetupReport{"why", {"a"}, {"b"}, {"c"}, {"eth"}, true, {path.local.gid.address}}};
  ASSERT_EQ(messages.size(), std::variant_size_v<agent::Message>);
  std::string text = agent::Greeting{.version = "any"}.line() + "\n";
  for (const agent::Message& message : messages)
    text += agent::encodeLine(agent::decodeLine(agent::encodeLine(message))) + "\n";
  expectGolden("agent", agent::kAgentProtocol, text);
}

}  // namespace
}  // namespace spark
