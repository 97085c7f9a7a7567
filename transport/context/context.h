// What the parts of one engine share. Only the holder of the engine may use it.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "topology/findings.h"
#include "topology/warning_line.h"
#include "transport/context/history.h"
#include "transport/context/local_host.h"
#include "transport/context/recent_shortage.h"

namespace spark::inline context {

using ProcessId = uint64_t;
using Token = std::array<uint64_t, 2>;

// How to reach a process, and the proof that the caller was told so.
struct Identity {
  ProcessId id = 0;
  Token token{};
  uint16_t port = 0;
};

// How often something that is still wrong is said again.
inline constexpr Duration kReminderGap = 10min;

struct Context {
  Context(Platform platformToUse, Settings settingsToUse, History& soFar)
      : platform(std::move(platformToUse)), settings(std::move(settingsToUse)), history(soFar) {}

  void sayOnce(const Warning& warning, bool serious) {
    constexpr size_t kMostFindings = 1024;
    std::set<std::string>& said = history.findingsSaid;
    if (said.size() < kMostFindings && said.insert(warning.text()).second) say(warning, serious);
  }

  void say(const Warning& warning, bool serious) {
    if (!serious) return inform(lineOf(warning));
    remember(lineOf(warning));
    platform.log.alert(warning);
  }

  // For NCCL_DEBUG=INFO and `top` only.
  void inform(const std::string& line) {
    remember(line);
    platform.log.info(line);
  }

  void remember(const std::string& line) {
    constexpr size_t kMostLinesKept = 16;
    if (lastLines.size() == kMostLinesKept) lastLines.pop_front();
    lastLines.emplace_back(loop.now(), line);
  }

  // Does nothing for a failure of another kind.
  void noteIfShortage(const Failure& failure) {
    if (failure.kind() != Failure::Kind::kShortage) return;
    shortage.note(failure.warning(), loop.now());
    shortageInJob.note(failure.warning().onHost(local.summary().name), loop.now());
    Time& quietUntil = shortagesQuietUntil[failure.errorNumber()];
    if (loop.now() < quietUntil) return;
    say(failure.warning(), true);
    quietUntil = loop.now() + kReminderGap;  // last, since saying it takes memory too
  }

  // How long a connection may wait for rails while they could be built.
  Duration timeToBuild() const { return std::max<Duration>(settings.recoveryTimeout, 15s); }

  const Platform platform;
  const Settings settings;
  History& history;
  EventLoop loop{platform.clock};
  LocalHost local{platform, settings, loop};
  Identity self;
  std::deque<std::pair<Time, std::string>> lastLines;
  // Since the counters were last read: halves that had work, and halves that lost a path or a probe.
  std::set<HalfKey> busyHalves;
  std::set<HalfKey> troubledHalves;
  std::optional<Time> trafficBetweenHostsAt;
  std::optional<Time> lossSeenAt;
  RecentShortage shortage;
  RecentShortage shortageInJob;             // of this process or any peer, with its host
  std::map<int, Time> shortagesQuietUntil;  // by errno
};

}  // namespace spark::inline context
