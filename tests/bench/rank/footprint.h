// The memory that one library holds from malloc and mmap, leaving out what its verbs provider takes.
#pragma once

#include <cstdint>

namespace spark::bench {

// Counts the calls made by the library that holds this address, from now on.
void watchFootprintOf(const void* address);
int64_t footprintBytes();

}  // namespace spark::bench
