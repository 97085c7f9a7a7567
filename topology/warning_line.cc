#include "topology/warning_line.h"

#include <algorithm>

#include "spark/text.h"
#include "topology/cause.h"

namespace spark::inline topology {
namespace {

std::string endingFor(Cause cause) { return format(". [%s]", factsOf(cause).id); }

// The full stop that follows makes the third dot.
std::string cutTo(const std::string& text, size_t room) {
  constexpr std::string_view kDots = "..";
  return text.size() <= room ? text : text.substr(0, room - std::min(room, kDots.size())).append(kDots);
}

}  // namespace

std::string lineOf(const Warning& warning, size_t limit) {
  const std::string ending = endingFor(warning.cause);
  const size_t room = limit - std::min(limit, ending.size() + (warning.fix.empty() ? 0 : Warning::kFixLabel.size()));
  // Only a peer's text can make a fix so long that it must give way too.
  const std::string fix = cutTo(warning.fix, room - std::min(warning.problem.size(), room / 4));
  const std::string problem = cutTo(warning.problem, room - std::min(room, fix.size()));
  return printable(Warning(warning.cause, problem, fix).text() + ending);
}

Warning parseWarning(std::string_view line, Cause otherwise) {
  for (const CauseFacts& facts : allCauses())
    if (const std::string ending = endingFor(facts.cause); line.ends_with(ending))
      return Warning::fromText(facts.cause, line.substr(0, line.size() - ending.size()));
  return Warning::fromText(otherwise, line);
}

}  // namespace spark::inline topology
