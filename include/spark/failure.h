// The one exception that the project throws.
#pragma once

#include <stdexcept>
#include <string>

namespace spark {

// Its text is one line for the user: the cause, then the remedy where there is one.
class Failure : public std::runtime_error {
 public:
  enum class Kind { kSystem, kUsage, kRemote };

  Failure(Kind kind, const std::string& text, int errorNumber = 0)
      : std::runtime_error(text), kind_(kind), errorNumber_(errorNumber) {}

  Kind kind() const { return kind_; }
  int errorNumber() const { return errorNumber_; }  // errno of the call that failed, or 0

 private:
  Kind kind_;
  int errorNumber_;
};

}  // namespace spark
