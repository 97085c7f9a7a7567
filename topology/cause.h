// The id and the severity of each cause.
#pragma once

#include <cstdint>
#include <span>

#include "spark/cause.h"

namespace spark::inline topology {

// A problem ends the job, costs a tenth of its speed or more, or overrules the user. The plugin prints it on stderr,
// and `doctor` fails for it.
enum class Severity : uint8_t { kAdvice, kProblem };

constexpr Severity problemIf(bool holds) { return holds ? Severity::kProblem : Severity::kAdvice; }

struct CauseFacts {
  Cause cause;
  const char* id;     // scripts rely on it, so it never changes
  Severity severity;  // unless the finding says otherwise
  const char* check;
};

std::span<const CauseFacts> allCauses();
inline const CauseFacts& factsOf(Cause cause) { return allCauses()[static_cast<size_t>(cause)]; }

}  // namespace spark::inline topology
