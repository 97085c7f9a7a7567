// A status as bytes, for another process on this host.
#pragma once

#include "transport/control/wire.h"
#include "transport/status.h"

namespace spark {

// Each running engine answers on an abstract Unix socket whose name begins so.
inline constexpr const char* kStatusSocketPrefix = "spark-net/";

// Failed probes are left out.
Bytes encodeStatus(const Status& status);
// Throws Failure, also for another release's format.
Status decodeStatus(std::span<const std::byte> bytes);

}  // namespace spark
