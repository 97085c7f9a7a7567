// One end of an RC connection in a world, for the tests of the model itself.
#pragma once

#include <gtest/gtest.h>

#include <cstring>

#include "tests/fabric/world/world.h"

namespace spark::fabric {

constexpr unsigned kStrict = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
constexpr unsigned kRelaxed = kStrict | IBV_ACCESS_RELAXED_ORDERING;
constexpr uint32_t kMacGidV1 = 0, kMacGidV2 = 1, kFirstAddressV2 = 3;

// The process owns its verbs objects.
struct VerbsEnd {
  VerbsEnd(Process& process, Half& on, unsigned access = kStrict, size_t bytes = 64 << 10)
      : nic(process.nic), half(on), buffer(bytes) {
    ibv_device** list = nic.getDeviceList(nullptr);
    context = nic.openDevice(list[half.index]);
    nic.freeDeviceList(list);
    pd = nic.allocPd(context);
    mr = nic.regMr(pd, buffer.data(), buffer.size(), access);
    cq = nic.createCq(context, 8, nullptr);
    makeQp();
  }

  void makeQp() {
    ibv_qp_init_attr wanted{.send_cq = cq, .recv_cq = cq, .cap = {16, 16, 1, 1, 64}, .qp_type = IBV_QPT_RC};
    qp = nic.createQp(pd, &wanted);
    ibv_qp_attr init{.qp_state = IBV_QPS_INIT, .qp_access_flags = IBV_ACCESS_REMOTE_WRITE, .port_num = 1};
    nic.modifyQp(qp, &init, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  }

  int connect(VerbsEnd& other, ibv_mtu mtu = IBV_MTU_4096) {
    peer = &other;
    ibv_qp_attr wanted{.qp_state = IBV_QPS_RTR, .path_mtu = mtu, .dest_qp_num = other.qp->qp_num};
    wanted.ah_attr = {.grh = {.sgid_index = gid}, .dlid = other.half.lid(), .is_global = 1, .port_num = 1};
    std::memcpy(wanted.ah_attr.grh.dgid.raw, other.half.gids.at(other.gid).gid.address.bytes.data(), sizeof(ibv_gid));
    constexpr int kToReceive = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                               IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    if (const int error = nic.modifyQp(qp, &wanted, kToReceive)) return error;
    wanted = {.qp_state = IBV_QPS_RTS, .timeout = 18, .retry_cnt = 7, .rnr_retry = 7};
    return nic.modifyQp(
        qp, &wanted,
        IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
  }

  int post(uint32_t bytes, ibv_wr_opcode opcode = IBV_WR_RDMA_WRITE, unsigned flags = IBV_SEND_SIGNALED) {
    ibv_sge piece{reinterpret_cast<uintptr_t>(buffer.data()), bytes, mr->lkey};
    ibv_send_wr request{.sg_list = &piece, .num_sge = 1, .opcode = opcode, .send_flags = flags};
    request.wr.rdma = {reinterpret_cast<uintptr_t>(peer->buffer.data()), peer->mr->rkey};
    ibv_send_wr* refused = nullptr;
    return ibv_post_send(qp, &request, &refused);
  }

  int postReceive() {
    ibv_recv_wr request{}, *refused = nullptr;
    return ibv_post_recv(qp, &request, &refused);
  }

  // The status of the next completion; IBV_WC_GENERAL_ERR if none comes.
  ibv_wc_status await() {
    ibv_wc entry{.status = IBV_WC_GENERAL_ERR};
    while (ibv_poll_cq(cq, 1, &entry) == 0 && half.node.fabric.step()) continue;
    return entry.status;
  }

  ibv_wc_status write(uint32_t bytes) {
    EXPECT_EQ(post(bytes), 0);
    return await();
  }

  std::vector<ibv_event_type> takeEvents() {
    std::vector<ibv_event_type> types;
    for (ibv_async_event event; nic.getAsyncEvent(context, &event) == 0; nic.ackAsyncEvent(&event))
      types.push_back(event.event_type);
    return types;
  }

  void fill(uint8_t value) { std::memset(buffer.data(), value, buffer.size()); }

  Nic& nic;
  Half& half;
  uint8_t gid = kFirstAddressV2;
  std::vector<uint8_t> buffer;
  ibv_context* context;
  ibv_pd* pd;
  ibv_mr* mr;
  ibv_cq* cq;
  ibv_qp* qp = nullptr;
  VerbsEnd* peer = nullptr;
};

inline bool join(VerbsEnd& one, VerbsEnd& other, ibv_mtu mtu = IBV_MTU_4096) {
  return one.connect(other, mtu) == 0 && other.connect(one, mtu) == 0;
}

// Two Sparks, one cable, a subnet per half, and a process on each.
struct CabledPair {
  explicit CabledPair(uint64_t seed = 1) : world(seed) { world.addressPerHalf(cable); }

  World world;
  Node& a = world.addSpark("a");
  Node& b = world.addSpark("b");
  Segment& cable = world.cable(a.port(0), b.port(0));
  Process& onA = world.addProcess(a);
  Process& onB = world.addProcess(b);
};

}  // namespace spark::fabric
