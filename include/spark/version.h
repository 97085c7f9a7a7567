// Which build this is.
#pragma once

#include <cstdint>

namespace spark {

// "0.2.0 (commit 9aaefad)"
const char* versionText();
// The commit's first seven hexadecimal digits as a number; 0 if the build could not tell.
uint32_t commitNumber();

}  // namespace spark
