// Snapshots as files. Each call throws a Failure that names the file, the cause and the remedy.
#pragma once

#include <string>

#include "tools/host/examination.h"

namespace spark::inline tools {

inline constexpr size_t kLargestSnapshotBytes = 4 << 20;

// "-" is standard input.
Examination loadSnapshot(const std::string& path);
Examination parseSnapshot(const std::string& text, const std::string& source);

// Before parsing, which takes time with the square of an object's fields; and copying or comparing recurses.
void requireModestShape(const std::string& text, const std::string& source);

std::string snapshotText(const Examination& examination);
// Replaces an earlier snapshot only once the new one is whole, and refuses to replace any other file.
void saveSnapshot(const Examination& examination, const std::string& path);

}  // namespace spark::inline tools
