#include "transport/control/handle.h"

#include <algorithm>
#include <span>

#include "spark/version.h"
#include "topology/wording.h"
#include "transport/control/serialization.h"

namespace spark::inline control {
namespace {

// Each address is its length, 4 or 16, then its bytes. A length of 0, or the end, ends the list.
constexpr size_t kV4Bytes = 4;
constexpr size_t kV6Bytes = 16;

std::string capText(uint16_t cap) { return cap == 0 ? "no cap" : std::to_string(cap); }

std::string profileText(uint32_t checksum) { return checksum == 0 ? "none" : profileName(checksum); }

Failure otherVersion(uint16_t version, uint32_t commit) {
  constexpr uint16_t kFirstWithCommit = 3;
  const std::string build = version >= kFirstWithCommit && commit != 0 ? format("commit %07x", commit)
                            : version < kProtocolVersion               ? "an older build"
                                                                       : "a newer build";
  return {Failure::Kind::kUsage, Warning(Cause::kVersionMismatch,
                                         format("a peer runs %s of spark-net, with protocol version %u, and this host "
                                                "runs spark-net %s, with protocol version %u",
                                                build.c_str(), version, versionText(), kProtocolVersion),
                                         "install the same release of spark-net on every host")};
}

}  // namespace

HandleBytes encodeHandle(const Handle& handle) {
  Bytes bytes = Serializer()
                    .write(kMagic, kProtocolVersion, commitNumber())
                    .write(handle.agreement.channelCap, handle.agreement.tunerHash, handle.agreement.profile)
                    .write(handle.process.id, handle.process.token, handle.process.port, handle.listener)
                    .write(handle.hostName.substr(0, Handle::kMaxNameBytes))
                    .take();
  for (const Address& address : handle.addresses) {
    const auto part = std::as_bytes(std::span(address.bytes)).last(address.isV4() ? kV4Bytes : kV6Bytes);
    if (bytes.size() + 1 + part.size() > kHandleBytes) continue;
    bytes.push_back(static_cast<std::byte>(part.size()));
    bytes.insert(bytes.end(), part.begin(), part.end());
  }
  HandleBytes result{};
  std::copy(bytes.begin(), bytes.end(), result.begin());
  return result;
}

Handle decodeHandle(const HandleBytes& bytes) {
  Deserializer reader(bytes);
  if (reader.next<uint32_t>() != kMagic)
    throw Failure(Failure::Kind::kUsage,
                  Warning(Cause::kPeerWithoutPlugin, "a peer is using another transport",
                          "install the plugin and set NCCL_NET_PLUGIN=spark on every host. If you also set "
                          "NCCL_NET=spark, a host that lacks the plugin reports an error"));
  const auto version = reader.next<uint16_t>();
  const auto commit = reader.next<uint32_t>();
  if (version != kProtocolVersion) throw otherVersion(version, commit);

  Handle handle;
  reader.read(handle.agreement.channelCap, handle.agreement.tunerHash, handle.agreement.profile);
  reader.read(handle.process.id, handle.process.token, handle.process.port, handle.listener, handle.hostName);
  while (!reader.rest().empty()) {
    const auto length = reader.next<uint8_t>();
    if (length == 0) break;
    requireWellFormed(length == kV4Bytes || length == kV6Bytes, "address in a handle");
    handle.addresses.push_back(length == kV4Bytes ? Address::fromV4(reader.next<std::array<uint8_t, kV4Bytes>>().data())
                                                  : Address{reader.next<std::array<uint8_t, kV6Bytes>>()});
  }
  requireWellFormed(!handle.addresses.empty() && handle.process.port != 0, "handle without an address");
  return handle;
}

std::optional<Warning> disagreement(const std::string& hostName, const Agreement& agreement, const Handle& listener) {
  if (agreement == listener.agreement) return std::nullopt;
  auto first = std::tuple(hostName.substr(0, Handle::kMaxNameBytes), agreement.channelCap, agreement.tunerHash,
                          agreement.profile);
  auto second = std::tuple(listener.hostName, listener.agreement.channelCap, listener.agreement.tunerHash,
                           listener.agreement.profile);
  if (second < first) std::swap(first, second);
  const auto& [name, cap, hash, profile] = first;
  const auto& [otherName, otherCap, otherHash, otherProfile] = second;

  if (profile != otherProfile)
    return Warning(Cause::kSettingsMismatch,
                   format("ranks disagree on the profile: %s has %s and %s has %s", name.c_str(),
                          profileText(profile).c_str(), otherName.c_str(), profileText(otherProfile).c_str()),
                   "give every host the same NCCL_SPARK_PROFILE, or save one on all of them with spark-net tune "
                   "--save. NCCL_SPARK_PROFILE=none turns the profile off");
  if (cap != otherCap)
    return Warning(Cause::kSettingsMismatch,
                   format("ranks disagree on the channel cap: %s has %s and %s has %s", name.c_str(),
                          capText(cap).c_str(), otherName.c_str(), capText(otherCap).c_str()),
                   "give every host the same NCCL_SPARK_CHANNELS, and the same limits such as NCCL_MAX_NCHANNELS and "
                   "NCCL_MIN_CTAS");
  return Warning(
      Cause::kSettingsMismatch,
      format("ranks disagree on the tuner: %s has hash %08x and %s has %08x", name.c_str(), hash, otherName.c_str(),
             otherHash),
      "give every host the same release of spark-net and the same NCCL_SPARK_TUNER, NCCL_SPARK_RELAXED_ORDERING, "
      "NCCL_IB_PCI_RELAXED_ORDERING, NCCL_ALGO, NCCL_PROTO, NCCL_NTHREADS and tuner plugin");
}

}  // namespace spark::inline control
