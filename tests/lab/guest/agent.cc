// Process 1 of a guest: runs the harness's commands and passes back their output and status.
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <map>
#include <tuple>
#include <vector>

#include "tests/lab/rig/agent_protocol.h"
#include "tests/lab/rig/descriptor.h"

namespace spark::lab {
namespace {

constexpr const char* kPort = "/dev/vport0p1";  // port 1 of the first virtio device

struct Pipe {
  Pipe() {
    int ends[2];
    checked(pipe2(ends, O_CLOEXEC), "pipe2");
    readEnd = Descriptor(ends[0]);
    writeEnd = Descriptor(ends[1]);
  }

  Descriptor readEnd;
  Descriptor writeEnd;
};

struct Process {
  pid_t id = 0;
  Descriptor input, output, errors;
  std::optional<int> status;
};

class Agent {
 public:
  explicit Agent(const char* port) : port_(checked(open(port, O_RDWR | O_CLOEXEC), port)) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, &originalMask_);
    childSignals_ = Descriptor(checked(signalfd(-1, &signals, SFD_CLOEXEC), "signalfd"));
  }

  void serve() {
    send({AgentMessage::kReady});
    for (std::string stream;;) {
      waitForWork();
      if (readable(port_) && !port_.readInto(stream)) return;
      while (const auto message = AgentMessage::takeFrom(stream)) obey(*message);
      if (readable(childSignals_)) reap();
      for (auto& [job, process] : processes_) report(job, process);
      std::erase_if(processes_, [](const auto& entry) { return isOver(entry.second); });
    }
  }

 private:
  static bool isOver(const Process& process) { return process.status && !process.output && !process.errors; }

  static bool readable(const Descriptor& descriptor) {
    pollfd watched{descriptor.get(), POLLIN};
    return poll(&watched, 1, 0) > 0;
  }

  void waitForWork() const {
    std::vector<pollfd> watched{{port_.get(), POLLIN}, {childSignals_.get(), POLLIN}};
    for (const auto& [job, process] : processes_) {
      watched.push_back({process.output.get(), POLLIN});
      watched.push_back({process.errors.get(), POLLIN});
    }
    poll(watched.data(), watched.size(), -1);
  }

  void send(const AgentMessage& message) const { port_.writeAll(message.encode()); }

  void obey(const AgentMessage& message) {
    if (message.kind == AgentMessage::kStart) return start(message.job, message.text);
    const auto found = processes_.find(message.job);
    if (found == processes_.end()) return;
    if (message.kind == AgentMessage::kSignal) kill(-found->second.id, std::stoi(message.text));
    // A process that no longer reads has ended, and its status says so.
    if (message.kind == AgentMessage::kInput)
      std::ignore = write(found->second.input.get(), message.text.data(), message.text.size());
  }

  void start(uint32_t job, const std::string& command) {
    Pipe input, output, errors;
    const pid_t id = checked(fork(), "fork");
    setpgid(id, id);  // on both sides, so that the group exists whichever runs first
    if (id == 0) {
      sigprocmask(SIG_SETMASK, &originalMask_, nullptr);
      dup2(input.readEnd.get(), STDIN_FILENO);
      dup2(output.writeEnd.get(), STDOUT_FILENO);
      dup2(errors.writeEnd.get(), STDERR_FILENO);
      execl("/bin/sh", "sh", "-ec", command.c_str(), nullptr);
      _exit(127);
    }
    processes_[job] = {id, std::move(input.writeEnd), std::move(output.readEnd), std::move(errors.readEnd)};
  }

  void reap() {
    std::string signals;
    childSignals_.readInto(signals);
    int status = 0;
    for (pid_t id; (id = waitpid(-1, &status, WNOHANG)) > 0;)
      for (auto& [job, process] : processes_)
        if (process.id == id) process.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }

  void report(uint32_t job, Process& process) const {
    forward(process.output, {AgentMessage::kOutput, job});
    forward(process.errors, {AgentMessage::kErrors, job});
    if (isOver(process)) send({AgentMessage::kEnded, job, std::to_string(*process.status)});
  }

  void forward(Descriptor& stream, AgentMessage message) const {
    if (!readable(stream)) return;
    if (stream.readInto(message.text))
      send(message);
    else
      stream = Descriptor();
  }

  Descriptor port_;
  Descriptor childSignals_;
  sigset_t originalMask_{};
  std::map<uint32_t, Process> processes_;
};

}  // namespace
}  // namespace spark::lab

int main() { spark::lab::Agent(spark::lab::kPort).serve(); }
