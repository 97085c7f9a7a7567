// Reads and replaces whole files. Each call throws Failure, naming the file.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace spark::inline tools {

// Empty if there is no such file.
std::optional<std::string> readWholeFile(const std::string& path);
// Whoever reads it, even after a loss of power, gets the old file or the new.
void replaceWholeFile(const std::string& path, const std::string& content, mode_t mode);
// With its mode and owner, and a link as a link.
void copyExactly(const std::string& from, const std::string& to);

}  // namespace spark::inline tools
