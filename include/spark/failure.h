// The one exception that the project throws.
#pragma once

#include <exception>
#include <memory>
#include <string>
#include <utility>

#include "spark/warning.h"

namespace spark {

// Its text is one line for the user: what is wrong, then the fix where there is one.
class Failure : public std::exception {
 public:
  // kShortage: the process has run out of descriptors, threads or memory, and the fix names the limit.
  enum class Kind { kSystem, kUsage, kRemote, kShortage };

  Failure(Kind kind, const Warning& warning, int errorNumber = 0)
      : words_(std::make_shared<const Words>(Words{warning, warning.text()})), kind_(kind), errorNumber_(errorNumber) {}
  // For the command's errors, and for those that have no better cause than their kind.
  Failure(Kind kind, const std::string& text, int errorNumber = 0)
      : Failure(kind, Warning::fromText(causeOfKind(kind), text), errorNumber) {}

  const char* what() const noexcept override { return words_->text.c_str(); }
  const Warning& warning() const { return words_->warning; }
  Kind kind() const { return kind_; }
  int errorNumber() const { return errorNumber_; }  // errno of the call that failed, or 0

 private:
  struct Words {
    Warning warning;
    std::string text;
  };

  static Cause causeOfKind(Kind kind) {
    switch (kind) {
      case Kind::kUsage: return Cause::kInvalidCall;
      case Kind::kRemote: return Cause::kPeerFailed;
      case Kind::kShortage: return Cause::kOutOfResources;
      case Kind::kSystem: break;
    }
    return Cause::kSystemError;
  }

  std::shared_ptr<const Words> words_;  // shared, so that a copy cannot fail when memory has run out
  Kind kind_;
  int errorNumber_;
};

}  // namespace spark
