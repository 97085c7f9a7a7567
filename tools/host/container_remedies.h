// What a container lacks is given to it when it starts, and each kind of container has its own words for that.
#pragma once

#include "tools/host/examination.h"

namespace spark::inline tools {

enum class Lack : uint8_t { kDeviceFiles, kInterfaces, kMemlock, kCpuLatency, kPlugin, kVariable };

// `place` is a container.
const char* containerRemedy(Place place, Lack lack);

}  // namespace spark::inline tools
