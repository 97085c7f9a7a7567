#include "transport/verbs/registry.h"

#include <cerrno>

namespace spark::inline verbs {

// Only the same range is shared. Were a part to keep a larger registration alive, the rest could be freed and mapped
// again, and a later buffer there would be given the old pages.
Registration* Registry::acquire(void* data, size_t bytes, bool writable) {
  const std::lock_guard guard(mutex_);
  if (const auto known = byRange_.find({data, bytes, writable}); known != byRange_.end()) {
    known->second->references_++;
    return &*known->second;
  }

  std::list<Registration> fresh;
  Registration& registration = fresh.emplace_back(data, bytes, writable);
  for (const std::shared_ptr<OpenHalf>& half : devices_) {
    try {
      if (half && !half->vanished()) registerOn(half, registration);
    } catch (const Failure&) {
      if (!half->vanished()) throw;  // otherwise the buffer is registered when the device returns
    }
  }
  byRange_.try_emplace({data, bytes, writable}, fresh.begin());
  registrations_.splice(registrations_.end(), fresh);
  return &registration;
}

void Registry::release(Registration* registration) {
  const std::lock_guard guard(mutex_);
  if (--registration->references_ > 0) return;
  registrations_.erase(byRange_.extract({registration->data_, registration->bytes_, registration->writable_}).mapped());
}

void Registry::addDevice(const std::shared_ptr<OpenHalf>& half) {
  const std::lock_guard guard(mutex_);
  // A context that has vanished must not displace the one that followed it.
  if (half->vanished()) throw half->failure("ibv_reg_mr", EIO);
  if (devices_[half->slot()] == half) return;
  removeDevice(half->slot());
  try {
    for (Registration& registration : registrations_) registerOn(half, registration);
  } catch (const Failure&) {
    removeDevice(half->slot());
    throw;
  }
  devices_[half->slot()] = half;
}

void Registry::removeVanishedDevices() {
  const std::lock_guard guard(mutex_);
  for (size_t slot = 0; slot < devices_.size(); slot++)
    if (devices_[slot] && devices_[slot]->vanished()) removeDevice(slot);
}

void Registry::registerOn(const std::shared_ptr<OpenHalf>& half, Registration& registration) {
  if (registration.bytes_ == 0) return;
  std::unique_ptr<MemoryRegion>& region = registration.regions_[half->slot()];
  try {
    region = pin(half, registration);
  } catch (const Failure& failure) {
    if (failure.errorNumber() != ENOMEM || memlockAdvice_.empty()) throw;
    throw Failure(failure.kind(),
                  Warning::fromText(Cause::kMemlockLow, memlockAdvice_).after("cannot pin NCCL's buffers: "), ENOMEM);
  }
  const uint32_t key = registration.writable_ ? region->remoteKey() : region->localKey();
  registration.keys_[half->slot()].store(key, std::memory_order_relaxed);
}

std::unique_ptr<MemoryRegion> Registry::pin(const std::shared_ptr<OpenHalf>& half,
                                            const Registration& registration) const {
  const unsigned access = registration.writable_ ? IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE : 0;
  const auto attempt = [&](unsigned flags) {
    return std::make_unique<MemoryRegion>(half, registration.data_, registration.bytes_, flags);
  };
  if (relaxed_) {
    try {
      return attempt(access | IBV_ACCESS_RELAXED_ORDERING);
    } catch (const Failure& failure) {
      const bool flagRefused = failure.errorNumber() == EINVAL || failure.errorNumber() == EOPNOTSUPP;
      if (!flagRefused) throw;
    }
  }
  return attempt(access);
}

void Registry::removeDevice(size_t slot) {
  for (Registration& registration : registrations_) registration.regions_[slot].reset();
  devices_[slot].reset();
}

}  // namespace spark::inline verbs
