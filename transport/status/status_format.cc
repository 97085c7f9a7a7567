#include "transport/status/status_format.h"

#include "spark/version.h"
#include "transport/status/status_fields.h"

namespace spark::inline status {

Bytes encodeStatus(const Status& status) {
  Serializer writer;
  writer.write(kStatusFormat, std::string(versionText()), status.host, status.lossNotWatched, status.changes,
               status.forwarded);
  // There can be more peers than a list holds.
  writer.write(static_cast<uint16_t>(status.peers.size()));
  for (const PeerStatus& peer : status.peers) writer.write(peer);
  return writer.take();
}

Status decodeStatus(std::span<const std::byte> bytes) {
  Deserializer reader(bytes);
  const auto number = reader.next<uint32_t>();
  const auto release = reader.next<std::string>();
  if (number != kStatusFormat)
    throw Failure(Failure::Kind::kRemote,
                  format("it runs spark-net %s, whose status spark-net %s cannot read. Use that build's command",
                         release.c_str(), versionText()));
  Status status;
  reader.read(status.host, status.lossNotWatched, status.changes, status.forwarded);
  for (auto left = reader.next<uint16_t>(); left > 0; left--) status.peers.push_back(reader.next<PeerStatus>());
  return status;
}

}  // namespace spark::inline status
