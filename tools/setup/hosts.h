// The hosts of one `setup`: logs in to them, gets root there, and gives them orders.
#pragma once

#include <map>

#include "tools/cluster/agent_pool.h"

namespace spark::setup {

// The calls throw Failure.
class SetupHosts {
 public:
  SetupHosts(const Console& console, cluster::Access access, std::vector<std::string> names);

  // Each makes a new ssh session to every host. The first runs a copy of this build, and the second what is installed.
  void logInWithOwnBuild();
  void logIn(const std::string& command);

  cluster::AgentPool& agents() { return *agents_; }
  size_t count() const { return agents_->members().size(); }
  const std::string& name(size_t host) const { return agents_->members()[host].name; }

  // The agents are kept alive meanwhile. Empty at the end of the input.
  std::optional<std::string> ask(const std::string& question, bool secret);

  using Orders = std::map<size_t, cluster::SetupOrder>;  // by host
  // Asks for the passwords that sudo wants on those hosts.
  void becomeRoot(const Orders& orders);
  // On every host where it has been root.
  void rollBack();
  std::vector<cluster::SetupReport> order(const Orders& orders);

 private:
  void logIn(const cluster::Access& access);
  void becomeRoot(size_t host);
  std::vector<cluster::SetupReport> send(const Orders& orders);

  const Console& console_;
  const cluster::Access access_;
  const std::vector<std::string> names_;
  std::optional<cluster::AgentPool> agents_;
  std::map<std::string, std::string> passwords_;  // of the hosts on which it has been root; empty if none is needed
  std::string lastPassword_;
};

}  // namespace spark::setup
