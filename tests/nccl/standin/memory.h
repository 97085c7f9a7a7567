// The model's memory. Device memory is host memory; one ledger serves plain allocations and the cuMem interface.
#pragma once

#include <cstddef>

namespace spark::standin {

void* allocateBlock(size_t bytes);  // null if there is no room
// Really unmaps, so that a plugin which touches a buffer after NCCL has freed it crashes.
bool releaseBlock(void* start);
void markPinned(void* start);
bool findBlock(char* inside, char** start, size_t* bytes);

size_t pinnedBytes();

}  // namespace spark::standin
