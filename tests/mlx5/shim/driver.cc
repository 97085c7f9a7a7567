#include "tests/mlx5/shim/driver.h"

#include <endian.h>
#include <gtest/gtest.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <bit>
#include <set>
#include <utility>

namespace spark::mlx5 {
namespace {

constexpr uint32_t kExtended = IB_USER_VERBS_CMD_FLAG_EXTENDED;
constexpr uint32_t kSendBlockBytes = 64;

// libibverbs tries these first, and falls back to written commands, as it does on an older kernel.
const std::set<std::pair<uint16_t, uint16_t>> kDeclinedMethods{
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE},
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT},
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_PORT},
    {UVERBS_OBJECT_PD, UVERBS_METHOD_PD_DESTROY},
    {UVERBS_OBJECT_MR, UVERBS_METHOD_MR_DESTROY},
    {UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE},
    {UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_DESTROY},
    {UVERBS_OBJECT_QP, UVERBS_METHOD_QP_CREATE},
    {UVERBS_OBJECT_QP, UVERBS_METHOD_QP_DESTROY},
    {MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_OTHER},  // a question to the firmware, which the provider can do without
};

int unknown(const std::string& request) {
  ADD_FAILURE() << "the shim does not know " << request;
  return EOPNOTSUPP;
}

ib_uverbs_query_device_resp describeDevice(const Device& device) {
  return {.node_guid = htobe64(device.nodeGuid),
          .sys_image_guid = htobe64(device.systemImageGuid),
          .vendor_id = 0x2c9,
          .vendor_part_id = 4129,
          .phys_port_cnt = 1};
}

ib_uverbs_query_port_resp describePort(const Device& device) {
  constexpr uint8_t kTwoLanes = 16, kLanesOf100G = 128;
  return {.gid_tbl_len = 255,
          .pkey_tbl_len = 1,
          .state = static_cast<uint8_t>(device.linkUp ? IBV_PORT_ACTIVE : IBV_PORT_DOWN),
          .max_mtu = IBV_MTU_4096,
          .active_mtu = IBV_MTU_4096,
          .active_width = kTwoLanes,
          .active_speed = kLanesOf100G,
          .link_layer = IBV_LINK_LAYER_ETHERNET,
          .flags = IBV_QPF_GRH_REQUIRED};
}

int listGids(const Device& device, ib_uverbs_ioctl_hdr& request) {
  for (const ib_uverbs_attr& attribute : std::span(request.attrs, request.num_attrs)) {
    if (attribute.attr_id == UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES)
      *reinterpret_cast<uint64_t*>(attribute.data) = device.gids.size();
    if (attribute.attr_id != UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES) continue;
    if (attribute.len < device.gids.size() * sizeof(ibv_gid_entry)) return EINVAL;
    std::ranges::copy(device.gids, reinterpret_cast<ibv_gid_entry*>(attribute.data));
  }
  return 0;
}

template <class Objects>
int destroy(Objects& objects, uint32_t handle) {
  return objects.erase(handle) == 1 ? 0 : ENOENT;
}

}  // namespace

void Driver::open(Owner file, int half) {
  files_[file].half = devices.contains(half) ? std::optional(half) : std::nullopt;
}

void Driver::close(Owner file) {
  EXPECT_EQ(nic.forget(file), 0) << "a device was closed with QPs, CQs or regions not destroyed";
  files_.erase(file);
}

int Driver::write(Owner file, const Command& command) {
  File& opened = files_.at(file);
  if (!opened.half) return EIO;
  const Device& device = devices.at(*opened.half);
  switch (command.number()) {
    case IB_USER_VERBS_CMD_GET_CONTEXT: return getContext(opened, command);
    case IB_USER_VERBS_EX_CMD_QUERY_DEVICE | kExtended: return EOPNOTSUPP;  // the plain one follows
    case IB_USER_VERBS_CMD_QUERY_DEVICE: command.answer(describeDevice(device)); return 0;
    case IB_USER_VERBS_CMD_QUERY_PORT: command.answer(describePort(device)); return 0;
    case IB_USER_VERBS_CMD_ALLOC_PD: command.answer(ib_uverbs_alloc_pd_resp{++lastHandle_}); return 0;
    case IB_USER_VERBS_CMD_DEALLOC_PD: return 0;
    case IB_USER_VERBS_CMD_REG_MR: registerMemory(file, command); return 0;
    case IB_USER_VERBS_CMD_DEREG_MR: return destroy(nic.regions, command.read<ib_uverbs_dereg_mr>().mr_handle);
    case IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL:  // on which no event ever comes
      command.answer(ib_uverbs_create_comp_channel_resp{static_cast<uint32_t>(eventfd(0, EFD_CLOEXEC))});
      return 0;
    case IB_USER_VERBS_CMD_CREATE_CQ: createCq(file, command); return 0;
    case IB_USER_VERBS_CMD_DESTROY_CQ: return destroy(nic.cqs, command.read<ib_uverbs_destroy_cq>().cq_handle);
    case IB_USER_VERBS_CMD_CREATE_QP: createQp(file, command); return 0;
    case IB_USER_VERBS_CMD_MODIFY_QP:
    case IB_USER_VERBS_EX_CMD_MODIFY_QP | kExtended: modifyQp(command); return 0;
    case IB_USER_VERBS_CMD_DESTROY_QP: return destroy(nic.qps, command.read<ib_uverbs_destroy_qp>().qp_handle);
    default: return unknown(command.name());
  }
}

int Driver::ioctl(Owner file, ib_uverbs_ioctl_hdr& request) {
  const File& opened = files_.at(file);
  if (!opened.half) return EIO;
  if (request.object_id == UVERBS_OBJECT_DEVICE && request.method_id == UVERBS_METHOD_QUERY_GID_TABLE)
    return listGids(devices.at(*opened.half), request);
  if (kDeclinedMethods.contains({request.object_id, request.method_id})) return EPROTONOSUPPORT;
  unknown(methodName(request.object_id, request.method_id));
  return EPROTONOSUPPORT;
}

void Driver::raise(int half, ibv_event_type event) {
  const ib_uverbs_async_event_desc record{.element = 1, .event_type = event};  // the element is the port
  for (const auto& [number, file] : files_) {
    if (file.half != half || !file.events) continue;
    // libibverbs closes its end first, so a file that is being closed has no reader.
    const bool written = send(file.events.get(), &record, sizeof record, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
    EXPECT_TRUE(written || errno == EPIPE) << "nobody reads the events of a device file";
  }
}

void Driver::remove(int half) {
  raise(half, IBV_EVENT_DEVICE_FATAL);
  devices.erase(half);
  for (auto& [number, file] : files_) {
    if (file.half != half) continue;
    file.half.reset();
    nic.forget(number);
  }
}

void Driver::serveQueues() {
  for (const auto& [number, qp] : nic.qps) nic.serve(number, devices.at(qp.half).linkUp);
}

int Driver::getContext(File& file, const Command& command) {
  contextsOpened++;
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return errno;
  file.events = OwnedDescriptor(ends[1]);
  command.answer(ib_uverbs_get_context_resp{.async_fd = static_cast<uint32_t>(ends[0]), .num_comp_vectors = 20});
  // The provider sizes its queues, and so its inline limit, within these.
  command.answer(mlx5_ib_alloc_ucontext_resp{.qp_tab_size = 131072,
                                             .bf_reg_size = 512,
                                             .tot_bfregs = 16,
                                             .cache_line_size = 64,
                                             .max_sq_desc_sz = 1024,
                                             .max_rq_desc_sz = 512,
                                             .max_send_wqebb = 32768,
                                             .max_recv_wr = 32768,
                                             .num_ports = 1,
                                             .comp_mask = MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_ECE,
                                             .cqe_version = 1,
                                             .log_uar_size = 12,
                                             .num_uars_per_page = static_cast<uint32_t>(getpagesize() >> 12)},
                 sizeof(ib_uverbs_get_context_resp));
  return 0;
}

void Driver::registerMemory(Owner file, const Command& command) {
  const auto request = command.read<ib_uverbs_reg_mr>();
  const uint32_t key = ++lastHandle_;
  EXPECT_EQ(request.hca_va, request.start) << "the shim does not know a region under another address";
  nic.regions[key] = {file, request.start, request.length, request.access_flags};
  command.answer(ib_uverbs_reg_mr_resp{.mr_handle = key, .lkey = key, .rkey = key});
}

void Driver::createCq(Owner file, const Command& command) {
  const auto request = command.read<ib_uverbs_create_cq>();
  const auto ring = command.read<mlx5_ib_create_cq>(sizeof request);
  EXPECT_EQ(ring.cqe_size, 64) << "the shim does not know completions of another size";
  nic.cqs[++lastHandle_] = {.owner = file,
                            .entries = reinterpret_cast<std::byte*>(ring.buf_addr),
                            .size = std::bit_ceil(request.cqe + 1),
                            .doorbells = reinterpret_cast<Doorbells>(ring.db_addr)};
  command.answer(ib_uverbs_create_cq_resp{.cq_handle = lastHandle_, .cqe = request.cqe});
}

void Driver::createQp(Owner file, const Command& command) {
  const auto request = command.read<ib_uverbs_create_qp>();
  const auto rings = command.read<mlx5_ib_create_qp>(sizeof request);
  EXPECT_TRUE(request.qp_type == IBV_QPT_RC && !request.is_srq) << "the shim does not know any QP but a plain RC one";
  const uint64_t receiveRingBytes = uint64_t{rings.rq_wqe_count} << rings.rq_wqe_shift;
  nic.qps[++lastHandle_] = {.owner = file,
                            .half = *files_.at(file).half,
                            .sendRing = reinterpret_cast<const std::byte*>(rings.buf_addr + receiveRingBytes),
                            .sendRingBytes = rings.sq_wqe_count * kSendBlockBytes,
                            .doorbells = reinterpret_cast<Doorbells>(rings.db_addr),
                            .userIndex = rings.uidx,
                            .sendCq = request.send_cq_handle,
                            .receiveCq = request.recv_cq_handle};
  command.answer(ib_uverbs_create_qp_resp{.qp_handle = lastHandle_,
                                          .qpn = lastHandle_,
                                          .max_send_wr = request.max_send_wr,
                                          .max_recv_wr = request.max_recv_wr,
                                          .max_send_sge = request.max_send_sge,
                                          .max_recv_sge = request.max_recv_sge,
                                          .max_inline_data = request.max_inline_data});
  command.answer(mlx5_ib_create_qp_resp{.ece_options = kEceOptions}, sizeof(ib_uverbs_create_qp_resp));
}

// Only the extended command carries ECE options.
void Driver::modifyQp(const Command& command) {
  const auto request = command.read<ib_uverbs_modify_qp>();
  WorkRings& qp = nic.qps.at(request.qp_handle);
  if (request.attr_mask & IBV_QP_STATE) qp.state = static_cast<ibv_qp_state>(request.qp_state);
  if (request.attr_mask & IBV_QP_ACCESS_FLAGS) qp.access = request.qp_access_flags;
  if (request.attr_mask & IBV_QP_DEST_QPN) qp.peer = request.dest_qp_num;
  if (qp.state == IBV_QPS_RESET) qp.blocksTaken = qp.receivesTaken = 0;
  if (qp.state == IBV_QPS_RTR) {
    eceAtRtr.push_back(command.read<mlx5_ib_modify_qp>(sizeof(ib_uverbs_ex_modify_qp)).ece_options);
    qp.eceOptions = eceAtRtr.back() & kEceOptions;
  }
  command.answer(mlx5_ib_modify_qp_resp{.ece_options = qp.eceOptions}, sizeof(ib_uverbs_ex_modify_qp_resp));
}

}  // namespace spark::mlx5
