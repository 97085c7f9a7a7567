#include "transport/verbs/open_half.h"

#include <cerrno>

#include "spark/shortage.h"
#include "topology/device_list.h"

namespace spark::inline verbs {
namespace {

uint32_t verbsType(GidType type) {
  switch (type) {
    case GidType::kInfiniBand: return IBV_GID_TYPE_IB;
    case GidType::kRoceV1: return IBV_GID_TYPE_ROCE_V1;
    default: return IBV_GID_TYPE_ROCE_V2;
  }
}

}  // namespace

OpenHalf::OpenHalf(Verbs& verbs, const HalfInfo& info, size_t slot, std::string memlockAdvice)
    : verbs_(verbs),
      key_(info.key()),
      name_(info.name),
      memlockAdvice_(std::move(memlockAdvice)),
      portNumber_(info.portNumber),
      infiniBand_(info.infiniBand),
      slot_(slot) {
  for (ibv_device* device : DeviceList(&verbs))
    if (info.name == currentName(*device))
      context_ = own<&Verbs::closeDevice>("ibv_open_device", verbs.openDevice(device));
  if (!context_) throw failure("ibv_open_device", ENODEV);
  pd_ = own<&Verbs::deallocPd>("ibv_alloc_pd", verbs.allocPd(context()));
}

std::string OpenHalf::name() const {
  const std::lock_guard guard(nameMutex_);
  return name_;
}

void OpenHalf::rename(const std::string& name) {
  const std::lock_guard guard(nameMutex_);
  name_ = name;
}

ibv_comp_channel* OpenHalf::openChannel() {
  const std::lock_guard guard(channelMutex_);
  if (!channel_)
    channel_ = own<&Verbs::destroyCompChannel>("ibv_create_comp_channel", verbs_.createCompChannel(context()));
  return openChannel_ = channel_.get();
}

uint32_t OpenHalf::gidIndex(const Gid& gid) {
  std::vector<ibv_gid_entry> entries;
  if (const int error = verbs_.queryGids(context(), &entries)) throw failure("ibv_query_gid_table", error);
  for (const ibv_gid_entry& entry : entries)
    if (entry.port_num == portNumber_ && entry.gid_type == verbsType(gid.type) &&
        Address::fromV6(entry.gid.raw) == gid.address)
      return entry.gid_index;
  throw Failure(Failure::Kind::kSystem,
                format("%s no longer has the address %s", name().c_str(), gid.address.text().c_str()), ENODATA);
}

// One firmware command can fail with EIO on a live device. On one that has vanished, they all do.
bool OpenHalf::checkVanished() {
  ibv_port_attr port{};
  if (context_ && verbs_.queryPort(context(), portNumber_, &port) == EIO) markVanished();
  return vanished();
}

Failure OpenHalf::failure(const char* call, int error) {
  if (error == EIO) checkVanished();
  const std::string what = format("%s on %s", call, name().c_str());
  if (error != ENOMEM || memlockAdvice_.empty()) return systemFailure(what, error);
  return {Failure::Kind::kShortage,
          Warning::fromText(Cause::kMemlockLow, memlockAdvice_).after(what + ": " + errorText(error) + "; "), error};
}

}  // namespace spark::inline verbs
