#include "tools/setup/hosts.h"

#include <future>
#include <iostream>

#include "spark/text.h"
#include "tools/setup/host_setup.h"
#include "tools/terminal_mode.h"

namespace spark::setup {

SetupHosts::SetupHosts(const Console& console, cluster::Access access, std::vector<std::string> names)
    : console_(console), access_(std::move(access)), names_(std::move(names)) {}

void SetupHosts::logInWithOwnBuild() {
  cluster::Access access = access_;
  Build build = Build::own();
  access.carried = {std::move(build.command), std::move(build.library)};
  logIn(access);
}

void SetupHosts::logIn(const std::string& command) {
  cluster::Access access = access_;
  access.remotePath = command;
  logIn(access);
}

void SetupHosts::logIn(const cluster::Access& access) {
  agents_.reset();
  agents_.emplace(access, names_, cluster::ownProgram());
  for (const Finding& absence : agents_->absences()) {
    const bool loggedIn = absence.cause == Cause::kCommandMissing || absence.cause == Cause::kAgentFailed;
    throw Failure(Failure::Kind::kRemote,
                  absence.evidence + ". Fix: " +
                      (loggedIn ? "setup copies this build, so that host needs the same kind of CPU, glibc 2.35 or "
                                  "later, and a /tmp with room in which programs may run"
                                : absence.remedy));
  }
}

std::optional<std::string> SetupHosts::ask(const std::string& question, bool secret) {
  std::optional<TerminalMode> hidden;
  if (secret) hidden.emplace(ECHO);
  console_.out.flush();
  console_.err << printable(question) << ' ' << std::flush;
  std::future<std::optional<std::string>> answer = std::async(std::launch::async, [] {
    std::string line;
    return std::getline(std::cin, line) ? std::optional(line.substr(0, line.find('\r'))) : std::nullopt;
  });
  while (answer.wait_for(0s) != std::future_status::ready) agents_->pause(20ms);
  if (secret || isatty(STDIN_FILENO) != 1) console_.err << '\n';
  return answer.get();
}

void SetupHosts::becomeRoot(size_t host) {
  constexpr int kTries = 3;
  constexpr size_t kLongestPassword = 1024;
  if (!passwords_.try_emplace(name(host)).second) return;
  for (int tries = 0;; tries++) {
    const std::string refusal = send({{host, {.step = cluster::SetupOrder::Step::kCheckRoot}}})[0].refusalOfSudo;
    if (refusal.empty()) return;
    const std::optional<std::string> typed =
        tries == kTries
            ? std::nullopt
            : ask(format("%sYour sudo password on %s%s:", tries > 0 ? "That did not work. " : "", name(host).c_str(),
                         tries == 0 && !lastPassword_.empty() ? " (press Enter if it is the same)" : ""),
                  true);
    if (!typed)
      throw Failure(Failure::Kind::kRemote, "sudo on " + name(host) + " refused (" + refusal +
                                                "). Check that `sudo true` works there, and give its password");
    if (!typed->empty()) lastPassword_ = typed->substr(0, kLongestPassword);
    passwords_[name(host)] = lastPassword_;
  }
}

std::vector<cluster::SetupReport> SetupHosts::send(const Orders& orders) {
  std::vector<cluster::AgentPool::Question> questions;
  for (auto [host, order] : orders) {
    if (const auto known = passwords_.find(name(host)); known != passwords_.end())
      order.password.assign(known->second.begin(), known->second.end());
    questions.push_back({host, std::move(order)});
  }
  return agents_->ask<cluster::SetupReport>(questions, kOrderTime);
}

void SetupHosts::becomeRoot(const Orders& orders) {
  for (const auto& entry : orders) becomeRoot(entry.first);
}

void SetupHosts::rollBack() {
  if (!agents_) throw Failure(Failure::Kind::kRemote, "no host is logged in to");
  Orders orders;
  for (size_t host = 0; host < count(); host++)
    if (passwords_.contains(name(host))) orders[host].step = cluster::SetupOrder::Step::kRollBack;
  order(orders);
  if (orders.size() < passwords_.size()) throw Failure(Failure::Kind::kRemote, "a host is out of reach");
}

std::vector<cluster::SetupReport> SetupHosts::order(const Orders& orders) {
  std::vector<cluster::SetupReport> reports = send(orders);
  auto order = orders.begin();
  for (const cluster::SetupReport& report : reports)
    if (const size_t host = order++->first; !report.refusalOfSudo.empty())
      throw Failure(Failure::Kind::kRemote,
                    "a step under sudo on " + name(host) + " ended early (" + report.refusalOfSudo + ")");
  return reports;
}

}  // namespace spark::setup
