// What a fuzz target asserts with.
#pragma once

#include <cstdlib>
#include <string>

#include "spark/text.h"

namespace spark {

inline void require(bool condition) {
  if (!condition) std::abort();
}

inline void requireOneLine(const std::string& text) { require(printable(text) == text); }

}  // namespace spark
