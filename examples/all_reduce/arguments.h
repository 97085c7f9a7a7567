// A command line of `--name value` pairs.
#pragma once

#include <map>
#include <stdexcept>
#include <string>

namespace example {

struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Everything here throws UsageError. An option without a `fallback` is required.
class Arguments {
 public:
  Arguments(int argc, char** argv);

  std::string text(const std::string& name, const char* fallback = nullptr);
  // May end in K, M or G.
  size_t number(const std::string& name, size_t least, size_t most, const char* fallback = nullptr);
  void refuseTheRest() const;

 private:
  std::map<std::string, std::string> unread_;
};

}  // namespace example
