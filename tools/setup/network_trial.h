// Changes to this host's network, which last only if they are confirmed in time.
#pragma once

#include <functional>

#include "spark/clock.h"
#include "tools/setup/journal.h"
#include "tools/setup/setup_messages.h"

namespace spark::setup {

// What acts on the real host.
struct Actions {
  std::function<void(const std::vector<std::string>& words)> run;  // throws Failure if the program fails
  std::function<void()> startWatchdog;  // a process that outlives this one, and rolls back when the time is up
};

// A trial lives in /run, where its netplan file hides the one of the same name in /etc. So a reboot ends it too.
class NetworkTrial {
 public:
  NetworkTrial(std::string root, Journal& journal, Actions actions);

  // Empty unless one is open.
  std::optional<Time> deadline() const { return deadline_; }
  const NetworkConfig& current() const { return current_; }
  NetworkConfig with(const std::vector<cluster::InterfaceChange>& changes) const;

  // It takes the place of one that is open. If it fails it rolls back, and throws Failure.
  void begin(const NetworkConfig& wanted, Time deadline);
  // Throws Failure if none is open.
  void confirm();
  void rollBack();

 private:
  void close();
  // Returns the root under which netplan has written the profiles.
  std::string generate() const;
  void changeLinks(const NetworkConfig& from, const NetworkConfig& to, const Actions& actions) const;
  void move(const NetworkConfig& from, const NetworkConfig& to, const std::string& profilesRoot,
            const Actions& actions) const;

  const std::string root_;
  Journal& journal_;
  const Actions actions_;
  NetworkConfig current_;
  std::optional<Time> deadline_;
};

}  // namespace spark::setup
