#include "tests/lab/rig/shell.h"

#include <signal.h>
#include <sys/socket.h>

#include <stdexcept>
#include <tuple>

namespace spark::lab {
namespace {

constexpr int kGuestGone = -1;

std::string quoted(const std::string& word) {
  std::string result = "'";
  for (char letter : word) result += letter == '\'' ? "'\\''" : std::string(1, letter);
  return result + "'";
}

// A guest that is gone has failed all its jobs, which is how the loss gets noticed.
void tell(const Descriptor& port, const AgentMessage& message) {
  const std::string bytes = message.encode();
  send(port.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

}  // namespace

std::string shellCommand(const Environment& environment, const std::vector<std::string>& words) {
  std::string command;
  for (const auto& [name, value] : environment) command += "export " + quoted(name + "=" + value) + "; ";
  command += "exec";
  for (const std::string& word : words) command += " " + quoted(word);
  return command;
}

std::string Transcript::text() const {
  const std::string state = status ? "ended with status " + std::to_string(*status) : "is still running";
  return "the command " + state + "\n-- output:\n" + output + "-- errors:\n" + errors;
}

Job::Job(Shell& shell, const std::string& command) : shell_(&shell) {
  {
    const std::lock_guard lock(shell.mutex_);
    id_ = ++shell.lastJob_;
    shell.transcripts_[id_].status = shell.closed_ ? std::optional(kGuestGone) : std::nullopt;
  }
  tell(shell.port_, {AgentMessage::kStart, id_, command});
}

Job::~Job() {
  if (shell_ == nullptr) return;
  if (running()) signal(SIGKILL);
  std::ignore = eventually([&] { return !running(); }, 10s);
  const std::lock_guard lock(shell_->mutex_);
  shell_->transcripts_.erase(id_);
}

Transcript Job::transcript() const {
  const std::lock_guard lock(shell_->mutex_);
  return shell_->transcripts_.at(id_);
}

void Job::type(const std::string& line) { tell(shell_->port_, {AgentMessage::kInput, id_, line + "\n"}); }

void Job::signal(int number) { tell(shell_->port_, {AgentMessage::kSignal, id_, std::to_string(number)}); }

Transcript Job::wait(Seconds deadline) const {
  if (!eventually([&] { return !running(); }, deadline)) throw std::runtime_error(transcript().text());
  return transcript();
}

std::string Job::succeed(Seconds deadline) const {
  const Transcript result = wait(deadline);
  if (result.status != 0) throw std::runtime_error(result.text());
  return result.output;
}

Shell::Shell(const Descriptor& agentPort) : port_(agentPort), listener_([this] { listen(); }) {}

Shell::~Shell() {
  shutdown(port_.get(), SHUT_RDWR);
  listener_.join();
}

bool Shell::waitUntilReady() const {
  const auto isSet = [&](const bool& flag) {
    const std::lock_guard lock(mutex_);
    return flag;
  };
  return eventually([&] { return isSet(ready_) || isSet(closed_); }, 3 * kPatience) && !isSet(closed_);
}

void Shell::listen() {
  for (std::string stream; port_.readInto(stream);)
    while (const auto message = AgentMessage::takeFrom(stream)) record(*message);

  const std::lock_guard lock(mutex_);
  closed_ = true;
  for (auto& [job, transcript] : transcripts_) transcript.status = transcript.status.value_or(kGuestGone);
}

void Shell::record(const AgentMessage& message) {
  const std::lock_guard lock(mutex_);
  if (message.kind == AgentMessage::kReady) ready_ = true;
  const auto found = transcripts_.find(message.job);
  if (found == transcripts_.end()) return;
  Transcript& transcript = found->second;
  if (message.kind == AgentMessage::kOutput) transcript.output += message.text;
  if (message.kind == AgentMessage::kErrors) transcript.errors += message.text;
  if (message.kind == AgentMessage::kEnded) transcript.status = std::stoi(message.text);
}

}  // namespace spark::lab
