// The receiving end of a QP: checking, placing and answering writes.
#include "tests/fabric/model/nic.h"
#include "tests/fabric/model/queue_pair.h"

namespace spark::fabric {

int QueuePair::postReceive(const ibv_recv_wr& request) {
  if (attributes_.qp_state == IBV_QPS_RESET) return refuse(EINVAL, "a receive was posted before INIT");
  if (responder_.slotsUsed == attributes_.cap.max_recv_wr) return refuse(ENOMEM, "the receive queue is full");
  if (static_cast<uint32_t>(request.num_sge) > attributes_.cap.max_recv_sge)
    return refuse(EINVAL, "too many scatter entries");
  ++responder_.slotsUsed;
  responder_.receives.push_back(request.wr_id);
  if (attributes_.qp_state == IBV_QPS_ERR) flush();
  return 0;
}

void QueuePair::takeWrite(Packet& packet) {
  if (!inSequence(packet)) return;
  if (!std::exchange(responder_.heard, true) && attributes_.qp_state == IBV_QPS_RTR) raise(IBV_EVENT_COMM_EST);

  // Every packet of a write but its last must be exactly the path MTU.
  if (packet.mtu != mtu() && packet.writeLength > std::min(packet.mtu, mtu()))
    return reject(Packet::Kind::kInvalidNak, IBV_EVENT_QP_REQ_ERR);
  const size_t bytes = packet.payload.size();
  const MemoryRegion* region = target(packet);
  if ((attributes_.qp_access_flags & IBV_ACCESS_REMOTE_WRITE) == 0 || (bytes > 0 && !region)) {
    ++half.traffic.accessErrors;
    return reject(Packet::Kind::kAccessNak, IBV_EVENT_QP_ACCESS_ERR);
  }
  const bool completes = packet.hasImmediate && packet.offset + bytes == packet.writeLength;
  if (completes && responder_.receives.empty()) {
    ++half.traffic.receiverNotReady;
    responder_.nakSent = true;
    return answer(Packet::Kind::kNotReadyNak);
  }

  responder_.expected = (responder_.expected + packetCount(bytes, packet.mtu)) & kPsnMask;
  half.traffic.bytesReceived += bytes;
  answer(Packet::Kind::kAck);
  if (completes && bytes > 0 && half.faults().loseAcknowledged != Faults::Loss::kNone) return loseAcknowledgedWrite();

  ibv_wc entry{.opcode = IBV_WC_RECV_RDMA_WITH_IMM, .byte_len = packet.writeLength, .wc_flags = IBV_WC_WITH_IMM};
  entry.imm_data = packet.immediate;
  if (bytes > 0) place(*region, std::move(packet));
  if (!completes) return;
  entry.wr_id = responder_.receives.front();
  responder_.receives.pop_front();
  complete(entry, 0, fabric_.jitter());
}

bool QueuePair::inSequence(const Packet& packet) {
  const int32_t ahead = psnDistance(responder_.expected, packet.psn);
  if (ahead == 0) {
    responder_.nakSent = false;
  } else if (ahead < 0) {
    ++half.traffic.lossEvents;
    answer(Packet::Kind::kAck);
  } else if (!std::exchange(responder_.nakSent, true)) {
    ++half.traffic.lossEvents;
    answer(Packet::Kind::kSequenceNak);
  }
  return ahead == 0;
}

const MemoryRegion* QueuePair::target(const Packet& packet) const {
  const auto found = half.regions.find(packet.key);
  if (found == half.regions.end()) return nullptr;
  const MemoryRegion& region = *found->second;
  const bool writable = region.pd == pd && (region.access & IBV_ACCESS_REMOTE_WRITE) != 0;
  return writable && region.covers(packet.writeAddress, packet.writeLength) ? &region : nullptr;
}

void QueuePair::answer(Packet::Kind kind) {
  if (half.faults().dropAcks) return;
  ++half.traffic.packetsSent;
  transmit({{.kind = kind, .rnrTimer = attributes_.min_rnr_timer, .psn = responder_.expected}}, fabric_.now());
}

void QueuePair::reject(Packet::Kind kind, ibv_event_type event) {
  answer(kind);
  fail(event);
}

void QueuePair::loseAcknowledgedWrite() {
  Faults faults = half.faults();
  const Faults::Loss loss = std::exchange(faults.loseAcknowledged, Faults::Loss::kNone);
  half.setFaults(faults);
  loss == Faults::Loss::kThenQpError ? fail(IBV_EVENT_QP_FATAL) : half.node.setDevicesPresent(false);
}

void QueuePair::place(const MemoryRegion& region, Packet packet) {
  finishPlacements([&](const Placement& earlier) { return !earlier.relaxed && !region.relaxed(); });
  const auto placement = std::make_shared<Placement>(half, region, std::move(packet), placementCount_++);
  placements_.push_back(placement);
  const Duration spread = placement->spread();
  for (uint32_t step = 0; step < Placement::kSteps; ++step) {
    fabric_.after(step == 0 ? 0ns : fabric_.random.upTo(spread), [weak = std::weak_ptr(placement)] {
      if (const std::shared_ptr<Placement> pending = weak.lock()) pending->step();
    });
  }
}

}  // namespace spark::fabric
