// A warning as one line: "what is wrong. Fix: what to do. [cause-id]".
#pragma once

#include <string>
#include <string_view>

#include "spark/warning.h"

namespace spark::inline topology {

// With its time and host, it fits one write to a pipe, and one text of a control message.
inline constexpr size_t kLongestWarning = 3900;

// Printable. To fit `limit`, it loses the end of what is wrong, and keeps the fix and the id.
std::string lineOf(const Warning& warning, size_t limit = kLongestWarning);

// The reverse, for a line from a peer. It has the cause `otherwise` unless it ends in an id that this build knows.
Warning parseWarning(std::string_view line, Cause otherwise);

}  // namespace spark::inline topology
