// The verbs that concern a device as a whole: listing, querying and events.
#include <endian.h>

#include <cstdio>
#include <cstring>

#include "tests/fabric/model/nic.h"
#include "tests/fabric/model/queue_pair.h"

namespace spark::fabric {
namespace {

constexpr uint8_t kWidth4x = 2;

uint8_t laneSpeedCode(uint32_t wireMbps) {
  if (wireMbps >= 400000) return 128;  // NDR
  if (wireMbps >= 200000) return 64;   // HDR
  return wireMbps >= 100000 ? 32 : 4;  // EDR, QDR
}

ibv_port_state portState(HalfInfo::State state) {
  if (state == HalfInfo::State::kActive) return IBV_PORT_ACTIVE;
  return state == HalfInfo::State::kInit ? IBV_PORT_INIT : IBV_PORT_DOWN;
}

ibv_gid_type gidType(GidType type) {
  if (type == GidType::kInfiniBand) return IBV_GID_TYPE_IB;
  return type == GidType::kRoceV1 ? IBV_GID_TYPE_ROCE_V1 : IBV_GID_TYPE_ROCE_V2;
}

// The count that keeps the event's QP or CQ from being destroyed; null for an event of a port or device.
int* unackedCount(const ibv_async_event& event) {
  switch (event.event_type) {
    case IBV_EVENT_CQ_ERR: return &static_cast<CompletionQueue*>(event.element.cq)->unackedEvents;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_COMM_EST: return &static_cast<QueuePair*>(event.element.qp)->unackedEvents;
    default: return nullptr;
  }
}

}  // namespace

Nic::Nic(Node& node, const std::string& sysfsFolder) : node_(node) {
  for (Half& half : node.halves) {
    Device& device = devices_.emplace_back(Device{{}, &half});
    device.node_type = IBV_NODE_CA;
    device.transport_type = IBV_TRANSPORT_IB;
    std::snprintf(device.name, sizeof device.name, "%s", half.name().c_str());
    std::snprintf(device.dev_name, sizeof device.dev_name, "uverbs%u", half.index);
    std::snprintf(device.ibdev_path, sizeof device.ibdev_path, "%s/%s", sysfsFolder.c_str(), half.name().c_str());
  }
  node.nics.push_back(this);
}

Nic::~Nic() { std::erase(node_.nics, this); }

ibv_device** Nic::getDeviceList(int* count) {
  if (failer.fails("getDeviceList")) {
    errno = ENOMEM;
    return nullptr;
  }
  const size_t present = node_.devicesPresent() ? devices_.size() : 0;
  ibv_device** list = deviceLists_.emplace_back(std::make_unique<ibv_device*[]>(present + 1)).get();
  for (size_t i = 0; i < present; ++i) list[i] = &devices_[i];
  if (count) *count = static_cast<int>(present);
  return list;
}

void Nic::freeDeviceList(ibv_device** list) {
  if (std::erase_if(deviceLists_, [&](const auto& each) { return each.get() == list; }) == 0)
    violate("an unknown device list was freed");
}

int Nic::queryDevice(ibv_context* context, ibv_device_attr* attributes) {
  if (const int error = admit("queryDevice", context)) return error;
  const Half& half = contextOf(context).half;
  const HalfInfo info = half.describe();
  *attributes = {.fw_ver = "28.45.4028",
                 .node_guid = htobe64(info.nodeGuid),
                 .sys_image_guid = htobe64(info.systemImageGuid),
                 .max_mr_size = ~uint64_t{0},
                 .vendor_id = 0x02c9,
                 .vendor_part_id = half.infiniBand() ? 4115u : 4129u,
                 .max_qp = 131072,
                 .max_qp_wr = kMaxQueueDepth,
                 .max_sge = kMaxScatterEntries,
                 .max_cq = 1 << 24,
                 .max_cqe = kMaxCqEntries,
                 .max_mr = 1 << 24,
                 .max_pd = 1 << 23,
                 .max_qp_rd_atom = 16,
                 .max_qp_init_rd_atom = 16,
                 .max_pkeys = static_cast<uint16_t>(pkeyCount(half)),
                 .phys_port_cnt = 1};
  return 0;
}

int Nic::queryPort(ibv_context* context, uint8_t port, ibv_port_attr* attributes) {
  if (const int error = admit("queryPort", context)) return error;
  if (port != 1) return EINVAL;
  const Half& half = contextOf(context).half;
  const HalfInfo info = half.describe();
  *attributes = {};
  attributes->state = portState(info.state);
  attributes->max_mtu = IBV_MTU_4096;
  attributes->active_mtu = static_cast<ibv_mtu>(__builtin_ctz(info.mtu / 128));
  attributes->gid_tbl_len = kGidTableSize;
  attributes->max_msg_sz = 1 << 30;
  attributes->pkey_tbl_len = pkeyCount(half);
  attributes->lid = info.lid;
  attributes->active_width = kWidth4x;
  attributes->active_speed = laneSpeedCode(info.wireMbps);
  attributes->phys_state = info.state == HalfInfo::State::kDown ? 3 : 5;  // disabled, link up
  attributes->link_layer = info.infiniBand ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET;
  attributes->flags = info.infiniBand ? 0 : IBV_QPF_GRH_REQUIRED;
  return 0;
}

int Nic::queryGids(ibv_context* context, std::vector<ibv_gid_entry>* entries) {
  if (const int error = admit("queryGids", context)) return error;
  entries->clear();
  for (const GidEntry& entry : contextOf(context).half.describe().gids) {
    entries->push_back({{}, entry.index, 1, gidType(entry.gid.type), entry.interfaceIndex});
    std::memcpy(entries->back().gid.raw, entry.gid.address.bytes.data(), sizeof(ibv_gid));
  }
  return 0;
}

int Nic::getAsyncEvent(ibv_context* context, ibv_async_event* event) {
  std::deque<ibv_async_event>& events = contextOf(context).events;
  if (events.empty()) return contextOf(context).dead ? EIO : EAGAIN;
  *event = events.front();
  events.pop_front();
  ++unackedEvents_;
  if (int* count = unackedCount(*event)) ++*count;
  return 0;
}

void Nic::ackAsyncEvent(ibv_async_event* event) {
  if (unackedEvents_ == 0) return violate("an event was acknowledged twice");
  --unackedEvents_;
  if (int* count = unackedCount(*event)) --*count;
}

void Nic::raisePortEvent(const Half& half, ibv_event_type type) {
  for (const auto& context : contexts_)
    if (&context->half == &half) context->raise({{.port_num = 1}, type});
}

void Nic::stopHardware() {
  for (const auto& qp : qps_) qp->detach();
  for (const auto& region : regions_)
    if (Context& context = contextOf(region->context); !context.dead) context.half.regions.erase(region->rkey);
  for (const auto& context : contexts_) context->dead = true;
}

void Nic::loseDevices() {
  for (const auto& context : contexts_) context->raise({{}, IBV_EVENT_DEVICE_FATAL});
  stopHardware();
}

void Nic::kill() {
  killed_ = true;
  for (const auto& qp : qps_) qp->dropPlacements();
  stopHardware();
}

}  // namespace spark::fabric
