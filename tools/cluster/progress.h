// What a long command is doing, on standard error.
#pragma once

#include <string>

#include "spark/text.h"
#include "tools/console.h"

namespace spark::cluster {

// On a terminal each step replaces the last, and the line is gone at the end.
class Progress {
 public:
  Progress(const Console& console, bool evenIntoFiles) : console_(console), evenIntoFiles_(evenIntoFiles) {}
  ~Progress() {
    if (console_.errIsTerminal) show("");
  }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void show(const std::string& step) {
    if (console_.errIsTerminal) {
      const std::string line = printable(step).substr(0, kNarrowestTerminal - 1);
      console_.err << '\r' << std::string(shown_, ' ') << '\r' << line << std::flush;
      shown_ = line.size();
    } else if (evenIntoFiles_) {
      console_.err << printable(step) << std::endl;
    }
  }

 private:
  static constexpr size_t kNarrowestTerminal = 80;

  const Console& console_;
  const bool evenIntoFiles_;
  size_t shown_ = 0;
};

}  // namespace spark::cluster
