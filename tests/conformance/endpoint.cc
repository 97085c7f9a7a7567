#include "tests/conformance/endpoint.h"

#include <fcntl.h>
#include <poll.h>

#include <stdexcept>
#include <thread>

namespace spark::conformance {
namespace {

constexpr uint32_t kFirstPsn = 0xfffff0;  // so that the first long write wraps
constexpr uint32_t kSoftRoceVendor = 0xffffff;

template <typename Result>
Result require(Result result, const std::string& what) {
  if (!result) throw std::runtime_error(what + " failed, errno " + std::to_string(errno));
  return result;
}

ibv_context* openByName(const std::string& name) {
  const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list(
      require(ibv_get_device_list(nullptr), "listing devices"), ibv_free_device_list);
  for (ibv_device** device = list.get(); *device; ++device)
    if (name == ibv_get_device_name(*device)) return require(ibv_open_device(*device), "opening " + name);
  throw std::runtime_error("there is no RDMA device " + name);
}

}  // namespace

Endpoint::Endpoint(const std::string& deviceName, uint32_t gidIndex) : gid(gidIndex) {
  context.reset(openByName(deviceName));
  fcntl(context->async_fd, F_SETFL, O_NONBLOCK);
  pd.reset(require(ibv_alloc_pd(context.get()), "ibv_alloc_pd"));
  registerBuffer(kWritable);
  cq.reset(require(ibv_create_cq(context.get(), 1024, nullptr, nullptr, 0), "ibv_create_cq"));
  ibv_qp_init_attr wanted{
      .send_cq = cq.get(), .recv_cq = cq.get(), .cap = {kDepth, kDepth, 1, 1, 64}, .qp_type = IBV_QPT_RC};
  qp.reset(require(ibv_create_qp(pd.get(), &wanted), "ibv_create_qp"));
  capacity = wanted.cap;
}

void Endpoint::registerBuffer(unsigned access) {
  const auto address = reinterpret_cast<uintptr_t>(buffer.data());
  mr.reset(require(ibv_reg_mr_iova2(pd.get(), buffer.data(), buffer.size(), address, access), "ibv_reg_mr_iova2"));
}

Card Endpoint::card() const {
  Card result{{}, port().lid, qp->qp_num, mr->rkey, reinterpret_cast<uintptr_t>(buffer.data())};
  require(ibv_query_gid(context.get(), 1, static_cast<int>(gid), &result.gid) == 0, "ibv_query_gid");
  return result;
}

int Endpoint::toInit(unsigned access) {
  ibv_qp_attr wanted{.qp_state = IBV_QPS_INIT, .qp_access_flags = access, .port_num = 1};
  return ibv_modify_qp(qp.get(), &wanted, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

int Endpoint::toReadyToReceive(const Card& other) {
  remote = other;
  ibv_qp_attr wanted{.qp_state = IBV_QPS_RTR,
                     .path_mtu = IBV_MTU_1024,
                     .rq_psn = kFirstPsn,
                     .dest_qp_num = other.qpNumber,
                     .ah_attr = {.grh = {.dgid = other.gid, .sgid_index = static_cast<uint8_t>(gid), .hop_limit = 64},
                                 .dlid = other.lid,
                                 .is_global = 1,
                                 .port_num = 1},
                     .max_dest_rd_atomic = 1,
                     .min_rnr_timer = 12};
  return ibv_modify_qp(qp.get(), &wanted,
                       IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
}

int Endpoint::toReadyToSend(Retries retries) {
  ibv_qp_attr wanted{.qp_state = IBV_QPS_RTS,
                     .sq_psn = kFirstPsn,
                     .max_rd_atomic = 1,
                     .timeout = retries.timeout,
                     .retry_cnt = retries.count,
                     .rnr_retry = retries.notReady};
  return ibv_modify_qp(
      qp.get(), &wanted,
      IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
}

int Endpoint::toState(ibv_qp_state wanted) {
  ibv_qp_attr attributes{.qp_state = wanted};
  return ibv_modify_qp(qp.get(), &attributes, IBV_QP_STATE);
}

int Endpoint::connect(const Card& other, Retries retries) {
  if (const int error = toInit()) return error;
  if (const int error = toReadyToReceive(other)) return error;
  return toReadyToSend(retries);
}

int Endpoint::post(const Write& write) {
  const bool needsKey = (write.flags & IBV_SEND_INLINE) == 0;
  ibv_sge piece{reinterpret_cast<uintptr_t>(buffer.data()) + write.offset, write.bytes, needsKey ? mr->lkey : 0};
  ibv_send_wr request{.wr_id = write.id,
                      .sg_list = &piece,
                      .num_sge = write.bytes > 0 ? 1 : 0,
                      .opcode = write.immediate ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE,
                      .send_flags = write.flags};
  request.imm_data = write.immediate.value_or(0);
  request.wr.rdma = {remote.address + write.offset, remote.key};
  ibv_send_wr* refused = nullptr;
  return ibv_post_send(qp.get(), &request, &refused);
}

int Endpoint::postReceive(uint64_t id) {
  ibv_recv_wr request{.wr_id = id};
  ibv_recv_wr* refused = nullptr;
  return ibv_post_recv(qp.get(), &request, &refused);
}

std::optional<ibv_wc> Endpoint::await(std::chrono::milliseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (ibv_wc entry{};; std::this_thread::sleep_for(std::chrono::microseconds(100))) {
    const int found = ibv_poll_cq(cq.get(), 1, &entry);
    require(found >= 0, "ibv_poll_cq");
    if (found == 1) return entry;
    if (std::chrono::steady_clock::now() >= deadline) return std::nullopt;
  }
}

ibv_wc Endpoint::next() { return *require(await(), "waiting for a completion"); }

std::optional<ibv_async_event> Endpoint::awaitEvent(std::chrono::milliseconds patience) {
  pollfd events{context->async_fd, POLLIN};
  if (poll(&events, 1, static_cast<int>(patience.count())) != 1) return std::nullopt;
  ibv_async_event event{};
  require(ibv_get_async_event(context.get(), &event) == 0, "ibv_get_async_event");
  ibv_ack_async_event(&event);
  return event;
}

ibv_qp_state Endpoint::state() const {
  ibv_qp_attr attributes{};
  ibv_qp_init_attr initial{};
  require(ibv_query_qp(qp.get(), &attributes, IBV_QP_STATE, &initial) == 0, "ibv_query_qp");
  return attributes.qp_state;
}

ibv_port_attr Endpoint::port() const {
  ibv_port_attr attributes{};
  require(ibv_query_port(context.get(), 1, &attributes) == 0, "ibv_query_port");
  return attributes;
}

std::vector<ibv_gid_entry> Endpoint::gids() const {
  std::vector<ibv_gid_entry> entries(port().gid_tbl_len);
  const ssize_t count = ibv_query_gid_table(context.get(), entries.data(), entries.size(), 0);
  require(count >= 0, "ibv_query_gid_table");
  entries.resize(count);
  return entries;
}

bool Endpoint::isSoftRoce() const {
  ibv_device_attr attributes{};
  require(ibv_query_device(context.get(), &attributes) == 0, "ibv_query_device");
  return attributes.vendor_id == kSoftRoceVendor;
}

}  // namespace spark::conformance
