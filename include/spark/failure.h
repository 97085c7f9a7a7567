// The one exception that the project throws.
#pragma once

#include <exception>
#include <string>
#include <utility>

namespace spark {

// Its text is one line for the user: the cause, then the remedy where there is one.
class Failure : public std::exception {
 public:
  enum class Kind { kSystem, kUsage, kRemote };

  Failure(Kind kind, std::string text, int errorNumber = 0)
      : text_(std::move(text)), kind_(kind), errorNumber_(errorNumber) {}

  const char* what() const noexcept override { return text_.c_str(); }
  Kind kind() const { return kind_; }
  int errorNumber() const { return errorNumber_; }  // errno of the call that failed, or 0

 private:
  std::string text_;  // its own, since copies go to other threads
  Kind kind_;
  int errorNumber_;
};

}  // namespace spark
