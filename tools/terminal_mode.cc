#include "tools/terminal_mode.h"

#include <unistd.h>

#include <array>
#include <csignal>

namespace spark::inline tools {
namespace {

constexpr std::array kEndingSignals{SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};

termios savedMode;
std::array<sighandler_t, kEndingSignals.size()> savedHandlers;

void restoreAndEnd(int signal) {
  tcsetattr(STDIN_FILENO, TCSANOW, &savedMode);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

TerminalMode::TerminalMode(tcflag_t without)
    : active_(tcgetpgrp(STDIN_FILENO) == getpgrp() && tcgetattr(STDIN_FILENO, &savedMode) == 0) {
  if (!active_) return;
  for (size_t at = 0; at < kEndingSignals.size(); at++)
    if ((savedHandlers[at] = std::signal(kEndingSignals[at], restoreAndEnd)) == SIG_IGN)
      std::signal(kEndingSignals[at], SIG_IGN);
  termios mode = savedMode;
  mode.c_lflag &= ~without;
  tcsetattr(STDIN_FILENO, TCSANOW, &mode);
}

TerminalMode::~TerminalMode() {
  if (!active_) return;
  tcsetattr(STDIN_FILENO, TCSANOW, &savedMode);
  for (size_t at = 0; at < kEndingSignals.size(); at++) std::signal(kEndingSignals[at], savedHandlers[at]);
}

}  // namespace spark::inline tools
