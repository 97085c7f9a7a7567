#include "tools/cluster/access.h"

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <sstream>

#include "spark/failure.h"
#include "spark/text.h"
#include "spark/version.h"
#include "topology/linux_host.h"
#include "topology/wording.h"

namespace spark::cluster {
namespace {

constexpr size_t kMaxHostNameLength = 255;
constexpr int kSshFailed = 255;
constexpr int kNotExecutable = 126;
constexpr int kNotFound = 127;

// The login shell may be any, so it only starts sh.
constexpr const char* kFindAndRun = R"(if [ -x "$0" ]; then exec "$0" agent; else exec spark-net agent; fi)";

constexpr const char* kReceiveAndRun =
    R"sh(d=$(mktemp -d) || exit; trap 'rm -rf "$d"' EXIT; trap 'exit 1' HUP PIPE TERM; head -c "$0" >"$d/spark-net" && )sh"
    R"sh(head -c "$1" >"$d/libnccl-net-spark.so" && chmod 755 "$d/spark-net" && "$d/spark-net" agent)sh";

std::vector<std::string> wordsOf(const std::string& text) {
  std::vector<std::string> words;
  std::istringstream stream(text);
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

std::string withoutUser(const std::string& host) { return host.substr(host.rfind('@') + 1); }

// ssh itself hands the name to a shell, in a ProxyCommand or a Match exec.
bool isHostName(const std::string& host) {
  const auto allowed = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           std::string_view("%-./:@[]_").find(letter) != std::string_view::npos;
  };
  return !withoutUser(host).empty() && host.size() <= kMaxHostNameLength && !host.starts_with('-') &&
         !withoutUser(host).starts_with('-') && std::all_of(host.begin(), host.end(), allowed);
}

}  // namespace

std::vector<Option> Access::options() {
  return {{"--ssh", "COMMAND", "The command that logs in to other hosts. It is split at spaces (default: ssh)", &ssh},
          {"--remote-path", "FILE",
           "Where spark-net is on other hosts (default: the same path as here, or else their PATH)", &remotePath},
          {"--timeout", "SECONDS", "Give up on a host that does not answer for this long (default: 20)", &timeout}};
}

void Access::check() const {
  if (wordsOf(ssh).empty()) throw Failure(Failure::Kind::kUsage, "--ssh is empty. Give a command, such as 'ssh -p 22'");
  checkedSeconds("--timeout", timeout, 1, 600);
}

std::vector<std::string> Access::command(const std::string& host, const std::string& ownPath) const {
  std::vector<std::string> words = wordsOf(ssh);
  // ssh keeps the first value of an option, so the user's win.
  words.insert(words.end(), {"-T", "-o", "BatchMode=yes", "--", host});
  if (!carried.command.empty()) {
    words.push_back(format("exec sh -c %s %zu %zu", shellWord(kReceiveAndRun).c_str(), carried.command.size(),
                           carried.library.size()));
    return words;
  }
  words.push_back(remotePath.empty() ? "exec sh -c " + shellWord(kFindAndRun) + " " + shellWord(ownPath)
                                     : "exec " + shellWord(remotePath) + " agent");
  return words;
}

Duration checkedSeconds(const char* option, double seconds, double least, double most) {
  if (!(seconds >= least && seconds <= most))
    throw Failure(Failure::Kind::kUsage, format("%s is %g, but must be from %g to %g", option, seconds, least, most));
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
}

void checkHostNames(const std::vector<std::string>& hosts) {
  if (hosts.size() > kMaxHosts)
    throw Failure(Failure::Kind::kUsage,
                  format("%zu hosts were named, and the limit is %zu. Check them in groups", hosts.size(), kMaxHosts));
  for (const std::string& host : hosts) {
    if (!isHostName(host))
      throw Failure(Failure::Kind::kUsage, "\"" + bounded(host, 80) +
                                               "\" is not a host. Give a name or an address, as in spark-b or "
                                               "me@192.168.100.11, with spaces between hosts");
    if (std::count(hosts.begin(), hosts.end(), host) > 1)
      throw Failure(Failure::Kind::kUsage, host + " is named twice. Name each host once");
  }
}

bool Access::namesThisHost(const std::string& host) const {
  const std::string name = withoutUser(host);
  const HostSnapshot here = LinuxHost(nullptr, "not needed").snapshot();
  if (name == here.name || name == here.name + ".local" || name == here.name.substr(0, here.name.find('.')))
    return true;
  const std::optional<Address> address = Address::parse(name == "localhost" ? "127.0.0.1" : name);
  if (!address) return false;
  // Loopback may lead anywhere, through a tunnel that the user's own ssh command names.
  if (address->isLoopback()) return ssh == Access().ssh;
  for (const Interface& interface : here.interfaces)
    for (const InterfaceAddress& owned : interface.addresses)
      if (owned.address == *address) return true;
  return false;
}

Finding explainFailedStart(const std::string& host, std::optional<int> status, const std::string& lastWords) {
  const auto said = [&](const char* part) { return lastWords.find(part) != std::string::npos; };
  const auto finding = [&](Cause cause, const std::string& what, const std::string& remedy) {
    return Finding{.cause = cause,
                   .subjects = {{host}},
                   .evidence = what + (lastWords.empty() ? "" : " (" + lastWords + ")"),
                   .cost = "that host was not checked",
                   .remedy = remedy};
  };
  const std::string login = "ssh " + shellWord(host);

  if (!status)
    return finding(Cause::kHostUnreachable, host + " did not answer in time",
                   "check that `" + login + " true` finishes without asking anything, or raise --timeout");
  if (status == kSshFailed && said("Host key verification failed"))
    return finding(Cause::kSshHostKey, "ssh does not trust the key of " + host,
                   "run `" + login + "` once and follow what it says about the key");
  if (status == kSshFailed && (said("Permission denied") || said("authentication failures")))
    return finding(Cause::kSshNeedsPassword, host + " does not let this user in without a password",
                   "run `ssh-copy-id " + shellWord(host) + "`, or load your key with ssh-add");
  if (status == kSshFailed)
    return finding(Cause::kHostUnreachable, "ssh cannot reach " + host,
                   "check the name, and that the host is on and runs sshd; `" + login + " true` must work");
  if (*status == kNotFound || *status == kNotExecutable)
    return finding(Cause::kCommandMissing, host + " has no spark-net that it can run",
                   "install it there with spark-net setup, or say where it is with --remote-path");
  return finding(Cause::kAgentFailed,
                 format("spark-net did not start on %s, and ssh exited with status %d", host.c_str(), *status),
                 "check that `" + login + " spark-net --version` prints " + versionText());
}

}  // namespace spark::cluster
