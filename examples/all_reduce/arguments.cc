#include "arguments.h"

#include <charconv>

namespace example {

Arguments::Arguments(int argc, char** argv) {
  for (int index = 1; index < argc; index += 2) {
    const std::string name = argv[index];
    if (name == "--help" || name == "-h") throw UsageError("start one process on each node");
    if (index + 1 == argc) throw UsageError(name + " needs a value");
    unread_[name] = argv[index + 1];
  }
}

std::string Arguments::text(const std::string& name, const char* fallback) {
  if (const auto given = unread_.extract(name)) return given.mapped();
  if (!fallback) throw UsageError(name + " is required");
  return fallback;
}

size_t Arguments::number(const std::string& name, size_t least, size_t most, const char* fallback) {
  const std::string given = text(name, fallback);
  size_t value = 0;
  const auto [end, error] = std::from_chars(given.data(), given.data() + given.size(), value);
  const std::string suffix = end;
  const int shift = suffix.empty() ? 0 : suffix == "K" ? 10 : suffix == "M" ? 20 : suffix == "G" ? 30 : -1;
  if (error != std::errc() || shift < 0 || value > most >> shift || value << shift < least)
    throw UsageError(name + " is '" + given + "', not a number from " + std::to_string(least) + " to " +
                     std::to_string(most));
  return value << shift;
}

void Arguments::refuseTheRest() const {
  if (!unread_.empty()) throw UsageError("unknown option " + unread_.begin()->first);
}

}  // namespace example
