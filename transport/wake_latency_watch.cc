#include "transport/wake_latency_watch.h"

namespace spark::inline engine {
namespace {

constexpr Duration kReleaseAfterIdle = 5s;
constexpr Duration kRetryHoldAfter = 5s;

}  // namespace

void WakeLatencyWatch::serve() {
  const Time now = context_.loop.now();
  const std::optional<Time>& trafficAt = context_.trafficBetweenHostsAt;
  if (!context_.settings.holdCpuLatency || !trafficAt || now - *trafficAt >= kReleaseAfterIdle) return hold_.reset();
  if (hold_ || now < retryAt_) return;
  try {
    hold_ = context_.platform.cpuLatency.hold(kWakeLimit);
  } catch (const Failure& failure) {
    // Most users may not open the device, and the job is only a little slower, so the advice is left to doctor.
    context_.sayOnce(
        {Cause::kCpuLatencyDenied, format("the CPUs may enter deep idle states, because of %s", failure.what()),
         "run spark-net doctor, which prints the commands for this host"},
        false);
    retryAt_ = now + kRetryHoldAfter;
  }
}

}  // namespace spark::inline engine
