#include "transport/context/local_host.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "spark/text.h"
#include "topology/obstacles.h"
#include "transport/context/off_lock.h"
#include "transport/verbs/queues.h"

namespace spark::inline context {
namespace {

constexpr Duration kScanGap = 20ms;  // events come in bursts
constexpr Duration kScanWhileMissing = 1s;
constexpr Duration kScanWhileWanting = 3s;
constexpr Duration kScanWhileAwaitingEvent = 200ms;
constexpr Duration kSettlingTime = 10s;
constexpr Duration kLookGap = 1s;
constexpr Duration kLatestPortEvent = 1200ms;
constexpr size_t kMostEventsAtOnce = 256;

}  // namespace

LocalHost::LocalHost(const Platform& platform, const Settings& settings, EventLoop& loop)
    : platform_(platform), settings_(settings), loop_(loop) {
  Scan scan;
  scan.run(platform_.host, platform_.verbs);
  adopt(std::move(scan));
  settlingUntil_ = {};
  registry_ = std::make_shared<Registry>(settings_.relaxedOrdering, summary_.memlockAdvice);
}

bool LocalHost::loopbackOnly() const {
  return std::all_of(summary_.contacts.begin(), summary_.contacts.end(),
                     [](const Contact& contact) { return contact.address.isLoopback(); });
}

std::shared_ptr<OpenHalf> LocalHost::half(HalfKey key) const {
  for (const Slot& slot : slots_) {
    if (slot.key != key) continue;
    if (slot.half) return slot.half;
    if (slot.failure) throw Failure(*slot.failure);
  }
  throw Failure(Failure::Kind::kSystem, "the device has disappeared", ENODEV);
}

bool LocalHost::holds(HalfKey key, const Gid& gid, uint32_t index) const {
  for (const HalfInfo& half : snapshot_.halves)
    for (const GidEntry& entry : half.gids)
      if (half.key() == key && entry.index == index && entry.gid == gid) return true;
  return false;
}

void LocalHost::serve(bool wanting, Changes& changes) {
  for (Slot& slot : slots_) {
    if (!slot.half) continue;
    readEvents(*slot.half, changes);
    if (slot.half->channel() != nullptr) readChannel(slot.half, changes);
    if (!slot.half->vanished()) continue;
    changes.lostHalves.emplace_back(slot.key, "the device disappeared or reported a fatal error");
    announcedDown_.erase(slot.key);
    OffLock(platform_.workers, std::move(slot.half)).reset();
    scanSoon();
  }

  if (scanJob_ && scanJob_->finished) finishScan(changes);
  if (scanJob_) return;
  Time due = nextScan_;
  if (missesHalves() || lastScan_ < settlingUntil_) due = std::min(due, lastScan_ + kScanWhileMissing);
  if (lastScan_ < awaitsEventUntil_) due = std::min(due, lastScan_ + kScanWhileAwaitingEvent);
  if (wanting) due = std::min(due, lastScan_ + kScanWhileWanting);
  if (loop_.reachedOrWakeAt(std::max(due, lastScan_ + kScanGap))) startScan();
}

void LocalHost::lookForLostLink() {
  if (loop_.now() < nextLook_) return;
  nextLook_ = loop_.now() + kLookGap;
  scanSoon();
  loop_.repeatWithin(0s);
}

void LocalHost::finishScan(Changes& changes) {
  const std::shared_ptr<Job> job = std::move(scanJob_);
  const std::shared_ptr<Scan> scan = std::move(scan_);
  changes.scanFailure = job->failure;
  const bool whole = !job->failure && scan->whole;
  if (!job->failure && adopt(std::move(*scan))) changes.snapshotChanged = true;
  if (whole) {
    scanInForce_ = scansBegun_;
  } else {
    scanAt(loop_.now() + kScanWhileMissing);
  }
}

void LocalHost::readEvents(OpenHalf& half, Changes& changes) {
  for (size_t count = 0; count < kMostEventsAtOnce; count++) {
    ibv_async_event event{};
    if (const int error = half.verbs().getAsyncEvent(half.context(), &event)) {
      if (error == EIO) half.markVanished();
      return;
    }
    void* faultFlag = nullptr;
    switch (event.event_type) {
      case IBV_EVENT_QP_FATAL:
      case IBV_EVENT_QP_REQ_ERR:
      case IBV_EVENT_QP_ACCESS_ERR: faultFlag = event.element.qp->qp_context; break;
      case IBV_EVENT_CQ_ERR: faultFlag = event.element.cq->cq_context; break;
      case IBV_EVENT_DEVICE_FATAL: half.markVanished(); break;
      case IBV_EVENT_PORT_ERR:
      case IBV_EVENT_PORT_ACTIVE:
      case IBV_EVENT_GID_CHANGE:
      case IBV_EVENT_LID_CHANGE:
      case IBV_EVENT_PKEY_CHANGE: scanSoon(); break;
      default: break;
    }
    if (faultFlag != nullptr) {
      *static_cast<FaultFlag*>(faultFlag) = true;
      changes.queueFaulted = true;
    }
    half.verbs().ackAsyncEvent(&event);
    const auto isPort = [&](ibv_event_type type) {
      return event.event_type == type && event.element.port_num == half.portNumber();
    };
    if (isPort(IBV_EVENT_PORT_ACTIVE)) announcedDown_.erase(half.key());
    if (isPort(IBV_EVENT_PORT_ERR)) {
      announcedDown_.insert(half.key());
      changes.lostHalves.emplace_back(half.key(), "the link went down");
    }
  }
  loop_.repeatWithin(0s);
}

void LocalHost::readChannel(const std::shared_ptr<OpenHalf>& half, Changes& changes) {
  if (std::exchange(channelsWatched_[half->slot()], half).lock() != half) platform_.network.watch(half->channel()->fd);
  // A CQ raises one event each time that it is armed, and only this thread arms one.
  while (half->verbs().takeCqEvent(half->channel()) == 0) changes.armedQueueWoke = true;
}

void LocalHost::startScan() {
  nextScan_ = Time::max();
  lastScan_ = loop_.now();
  scansBegun_++;
  scan_ = std::make_shared<Scan>(Scan{.snapshot = snapshot_, .slots = slots_});
  Verbs* verbs = platform_.verbs;
  scanJob_ = platform_.workers.start(Workers::Pool::kUrgent,
                                     [scan = scan_, registry = registry_, &host = platform_.host, verbs] {
                                       registry->removeVanishedDevices();
                                       scan->run(host, verbs);
                                     });
}

void LocalHost::Scan::run(Host& host, Verbs* verbs) {
  std::vector<ibv_context*> open;
  for (const Slot& slot : slots)
    if (slot.half && !slot.half->vanished()) open.push_back(slot.half->context());
  keepUnseenHalves(std::exchange(snapshot, host.scan(open)));
  if (verbs != nullptr) openHalves(*verbs);
}

// A device that still answers has not gone, whatever kept it out of this snapshot.
void LocalHost::Scan::keepUnseenHalves(const HostSnapshot& last) {
  for (const HalfInfo& known : last.halves) {
    const auto slot = std::ranges::find(slots, known.key(), &Slot::key);
    if (slot == slots.end() || !slot->half || std::ranges::count(snapshot.halves, known.key(), &HalfInfo::key) > 0 ||
        slot->half->checkVanished())
      continue;
    snapshot.halves.push_back(known);
    whole = false;
  }
}

// Halves that are down are opened too, for the event that says they have come up.
void LocalHost::Scan::openHalves(Verbs& verbs) {
  for (const bool active : {true, false}) {
    for (const HalfInfo& info : snapshot.halves) {
      if ((info.state == HalfInfo::State::kActive) != active) continue;
      auto slot = std::find_if(slots.begin(), slots.end(), [&](const Slot& known) { return known.key == info.key(); });
      if (slot == slots.end() && slots.size() == kMaxHalves) continue;
      if (slot == slots.end()) slot = slots.insert(slot, Slot{.key = info.key()});
      try {
        if (!slot->half)
          slot->half = std::make_shared<OpenHalf>(verbs, info, slot - slots.begin(), memlockAdvice(snapshot));
        slot->half->rename(info.name);
        slot->failure.reset();
      } catch (const Failure& failure) {
        slot->failure = failure;
      }
    }
  }
}

bool LocalHost::adopt(Scan scan) {
  bool opened = false;
  slots_.resize(scan.slots.size());
  for (size_t i = 0; i < slots_.size(); i++) {
    Slot& found = scan.slots[i];
    if (found.half && found.half->vanished() && found.half != slots_[i].half) found.half.reset();
    if (found.half && found.half != slots_[i].half) {
      platform_.network.watch(found.half->context()->async_fd);
      opened = true;
    }
    slots_[i] = std::move(found);
  }
  // The snapshot was taken before the context existed to hear of any later change.
  if (opened) {
    scanSoon();
    settlingUntil_ = loop_.now() + kSettlingTime;
  }
  if (!opened && scan.snapshot == snapshot_ && !summary_.contacts.empty()) return false;
  if (showsUnannouncedLoss(scan.snapshot)) awaitsEventUntil_ = loop_.now() + kLatestPortEvent;
  summary_ = summarize(scan.snapshot, settings_);  // first, so that running out of memory changes neither
  snapshot_ = std::move(scan.snapshot);
  return true;
}

bool LocalHost::showsUnannouncedLoss(const HostSnapshot& next) const {
  return std::ranges::any_of(next.halves, [&](const HalfInfo& half) {
    const HalfSummary* before = summary_.find(half.key());
    return before != nullptr && before->up && half.state != HalfInfo::State::kActive &&
           !announcedDown_.contains(half.key());
  });
}

// A device that is absent raises no event when it returns.
bool LocalHost::missesHalves() const {
  if (platform_.verbs == nullptr) return false;
  return std::any_of(slots_.begin(), slots_.end(), [](const Slot& slot) { return !slot.half; });
}

}  // namespace spark::inline context
