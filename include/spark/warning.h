// What the plugin tells the user on stderr. topology/warning_line.h makes the line.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "spark/cause.h"

namespace spark {

// For the few warnings about which the user can do nothing, or need not.
inline constexpr const char* kNoFix = "";

struct Warning {
  static constexpr std::string_view kFixLabel = ". Fix: ";

  // Neither text ends in a full stop.
  Warning(Cause why, std::string whatIsWrong, std::string whatToDo)
      : cause(why), problem(std::move(whatIsWrong)), fix(std::move(whatToDo)) {}

  // The reverse of `text`, for what has travelled as one string.
  static Warning fromText(Cause why, std::string_view text) {
    const size_t label = text.rfind(kFixLabel);
    if (label == text.npos) return {why, std::string(text), kNoFix};
    return {why, std::string(text.substr(0, label)), std::string(text.substr(label + kFixLabel.size()))};
  }

  std::string text() const { return fix.empty() ? problem : problem + std::string(kFixLabel) + fix; }
  Warning after(const std::string& preface) const { return {cause, preface + problem, fix}; }
  Warning onHost(const std::string& host) const { return after("on " + host + ", "); }

  bool operator==(const Warning&) const = default;

  Cause cause;
  std::string problem;
  std::string fix;
};

inline Warning internalError(const std::string& detail) {
  return {Cause::kInternalError, "the plugin itself has failed: " + detail,
          "please report this as a bug, with this log"};
}

}  // namespace spark
