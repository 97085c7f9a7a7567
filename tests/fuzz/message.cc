// Any stream on a control socket is refused or read, and a host that is accepted is safe to reason about.
#include "tests/fuzz/require.h"
#include "tests/unit/transport/samples.h"
#include "topology/warning_line.h"
#include "transport/control/framed_socket.h"
#include "transport/relay/ways.h"

namespace spark {
namespace {

class Stream final : public Socket {
 public:
  explicit Stream(std::span<const std::byte> bytes) : rest_(bytes) {}

  int dialResult() override { return 0; }
  Transferred read(std::span<std::byte> into) override {
    const size_t bytes = std::min(into.size(), rest_.size());
    std::copy_n(rest_.begin(), bytes, into.begin());
    rest_ = rest_.subspan(bytes);
    return {bytes};
  }
  Transferred write(std::span<const std::byte> /*head*/, std::span<const std::byte> /*body*/) override { return {}; }
  bool stalled() override { return false; }
  Address remoteAddress() const override { return {}; }
  void unwatch() override {}
  void resetOnClose() override {}

 private:
  std::span<const std::byte> rest_;
};

void reasonAbout(const HostSummary& remote) {
  static const HostSummary local = samples::host(2);
  const std::vector<Candidate> candidates = findCandidates(local, remote);
  require(candidates.size() <= kMaxCandidates && possibleRails(local, remote) <= kMaxRails);

  std::vector<Candidate> kept;
  for (const size_t index : choosePaths(local, remote, candidates, 0)) kept.push_back(candidates.at(index));
  std::vector<FailedProbe> failed;
  for (const Candidate& candidate : candidates) {
    requireOneLine(describe(local, remote, candidate));
    failed.push_back({candidate, static_cast<FailedProbe::Cause>(failed.size() % 7), failed.size() % 2 == 0});
  }
  for (const Finding& finding : pathFindings(local, remote, kept, failed)) requireOneLine(lineOf(finding.warning()));
  requireOneLine(explainNoPath(local, remote, failed).text());
  for (const Contact& contact : remote.contacts)
    requireOneLine(lineOf(explainTcp(local, remote, contact, {}).warning()));
}

// Its neighbours are taken to lie in a line, and to list it in turn.
void reasonAbout(const Advert& advert) {
  const Via& ids = advert.neighbours;
  if (ids.size() < 2) return;
  Neighbours neighbours{{advert.origin.id, {ids.begin(), ids.end()}}};
  for (size_t at = 0; at < ids.size(); at++)
    neighbours[ids[at]].insert({advert.origin.id, ids[(at + 1) % ids.size()], ids[(at + ids.size() - 1) % ids.size()]});
  const Via via = chooseWay(neighbours, ids.front(), ids.back(), advert.sequence);
  require(std::set(via.begin(), via.end()).size() == via.size() && via.size() <= ids.size());
}

void readMessage(std::span<const std::byte> bytes) {
  Message message;
  try {
    message = decodeMessage(bytes);
  } catch (const Failure& failure) {
    return requireOneLine(failure.what());
  }
  const Bytes again = encodeMessage(message);
  require(encodeMessage(decodeMessage(again)) == again);
  if (const Hello* hello = std::get_if<Hello>(&message)) reasonAbout(hello->host);
  if (const Advert* advert = std::get_if<Advert>(&message)) reasonAbout(*advert);
}

}  // namespace
}  // namespace spark

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace spark;
  const auto bytes = std::as_bytes(std::span(data, size));
  readMessage(bytes);

  FramedSocket framed(std::make_unique<Stream>(bytes));
  std::vector<ControlFrame> frames;
  try {
    while (std::optional<ControlFrame> frame = framed.read()) frames.push_back(*frame);
  } catch (const Failure& failure) {
    requireOneLine(failure.what());
  }
  for (const ControlFrame& frame : frames) readMessage(frame.message);
  return 0;
}
