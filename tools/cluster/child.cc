#include "tools/cluster/child.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>
#include <tuple>

#include "spark/failure.h"
#include "spark/text.h"

namespace spark::cluster {
namespace {

constexpr size_t kKeptErrorBytes = 400;

// False once nothing more will come.
bool readSome(int descriptor, std::string& into) {
  std::array<char, 65536> room;
  const ssize_t count = recv(descriptor, room.data(), room.size(), MSG_DONTWAIT);
  if (count > 0) into.append(room.data(), static_cast<size_t>(count));
  return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
}

}  // namespace

// Sockets rather than pipes, so that writing to a child that has ended raises no signal.
void Child::connect(OwnedDescriptor& ours, OwnedDescriptor& theirs) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw Failure(Failure::Kind::kSystem, "cannot make a socket: " + errorText(errno), errno);
  ours = OwnedDescriptor(ends[0]);
  theirs = OwnedDescriptor(ends[1]);
}

Child::Child(std::vector<std::string> words) {
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  OwnedDescriptor talk, errors, reportFrom, report;
  connect(talk_, talk);
  connect(errorsFrom_, errors);
  connect(reportFrom, report);

  const pid_t parent = getpid();
  id_ = fork();
  if (id_ < 0) throw Failure(Failure::Kind::kSystem, "cannot start a process: " + errorText(errno), errno);
  if (id_ == 0) {
    // An ssh that is still connecting would not notice its input close. The parent may have died before this call.
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) _exit(1);
    dup2(talk.get(), STDIN_FILENO);
    dup2(talk.get(), STDOUT_FILENO);
    dup2(errors.get(), STDERR_FILENO);
    execvp(arguments[0], arguments.data());
    const int error = errno;
    std::ignore = write(report.get(), &error, sizeof error);
    _exit(1);
  }

  report = {};
  int error = 0;
  if (read(reportFrom.get(), &error, sizeof error) != sizeof error) return;
  waitpid(id_, nullptr, 0);
  throw Failure(Failure::Kind::kSystem, "cannot run " + words[0] + ": " + errorText(error), error);
}

Child::~Child() {
  if (status_) return;
  kill(id_, SIGKILL);
  // One that is stuck in a driver cannot be waited for.
  awaitStatus(2s);
}

void Child::closeInput() { shutdown(talk_.get(), SHUT_WR); }

void Child::addWatches(std::vector<pollfd>& watches) const {
  if (!outputEnded_) watches.push_back({talk_.get(), static_cast<short>(unsent_.empty() ? POLLIN : POLLIN | POLLOUT)});
  watches.push_back({errorsFrom_.get(), POLLIN});
}

void Child::serve() {
  if (!unsent_.empty()) {
    const ssize_t count = ::send(talk_.get(), unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count > 0) unsent_.erase(0, static_cast<size_t>(count));
  }
  if (!outputEnded_) outputEnded_ = !readSome(talk_.get(), output_);
  if (errorsFrom_.get() >= 0 && !readSome(errorsFrom_.get(), errors_)) errorsFrom_ = {};
  if (errors_.size() > kKeptErrorBytes) errors_.erase(0, errors_.size() - kKeptErrorBytes);
}

std::string Child::lastWords() const {
  std::string words;
  for (const char letter : errors_) {
    const bool space = letter == '\n' || letter == '\r' || letter == '\t' || letter == ' ';
    if (!space || (!words.empty() && words.back() != ' ')) words += space ? ' ' : letter;
  }
  words.erase(words.find_last_not_of(". ") + 1);
  return printable(words);
}

std::optional<int> Child::awaitStatus(Duration patience) {
  const Time deadline = SteadyClock().now() + patience;
  while (!status_) {
    int status = 0;
    const pid_t ended = waitpid(id_, &status, WNOHANG);
    // The status is lost where SIGCHLD was inherited as ignored.
    if (ended != 0) status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    serve();
    if (status_ || SteadyClock().now() >= deadline) break;
    std::this_thread::sleep_for(2ms);
  }
  return status_;
}

}  // namespace spark::cluster
