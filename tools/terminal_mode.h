// Turns off features of the terminal on standard input, and turns them on again however the process ends.
#pragma once

#include <termios.h>

namespace spark::inline tools {

// It does nothing unless that is a terminal with this process in its foreground. One may exist at a time.
class TerminalMode {
 public:
  // `without` is such as ECHO | ICANON.
  explicit TerminalMode(tcflag_t without);
  TerminalMode(const TerminalMode&) = delete;
  ~TerminalMode();

  bool active() const { return active_; }

 private:
  bool active_;
};

}  // namespace spark::inline tools
