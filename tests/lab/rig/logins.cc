#include "tests/lab/rig/logins.h"

#include <unistd.h>

#include <stdexcept>

namespace spark::lab {
namespace {

std::string fileWith(const std::string& path, const std::string& lines) {
  return "while IFS= read -r line; do echo \"$line\"; done >" + path + " <<'END'\n" + lines + "END\n";
}

// Once in a guest's life: links to all that is in the host's root, but for /etc and hidden files. sysctl follows
// no link to /proc.
std::string makeRoot() {
  return "if [ ! -d /run/root ]; then\n"
         "mkdir -p /run/sshd /run/root/host /run/root/proc"
         " /run/root/etc/ssh /run/root/etc/udev/rules.d /run/root/etc/sysctl.d\n"
         "mount --rbind / /run/root/host\nmount -t proc proc /run/root/proc\n"
         "for entry in /*; do case $entry in /etc | /host | /proc) ;; *) set -- \"$@\" \"/host$entry\" ;; esac; done\n"
         "ln -s \"$@\" /run/root\n(" +
         shellCommand(
             {}, {"cp", "-rL", "/etc/libibverbs.d", installed("ssh-key"), installed("ssh-key.pub"), "/run/root/etc"}) +
         ")\nfi\n";
}

// One key is every host's and every user's. The default key exchange takes seconds on an emulated core.
std::string makeEtc(Lab& lab, Guest& guest, const Environment& environment) {
  std::string hosts;
  for (int node = 0; node < std::ssize(lab.layout().nodes); ++node)
    hosts += lab.guest(node).managementAddress() + " " + lab.guest(node).hostName() + "\n";
  std::string variables;
  for (const auto& [name, value] : environment) variables += " \"" + name + "=" + value + "\"";

  return "cd /run/root\n: >etc/known\n" +
         fileWith("etc/passwd", "root:x:0:0::/run:/bin/sh\nsshd:x:99:99::/run/sshd:/bin/false\n") +
         fileWith("etc/hosts", hosts) + fileWith("etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n") +
         fileWith("etc/ssh/ssh_config",
                  "IdentityFile /etc/ssh-key\nStrictHostKeyChecking accept-new\nUserKnownHostsFile /etc/known\n"
                  "KexAlgorithms curve25519-sha256\n") +
         fileWith("etc/ssh/sshd_config", "ListenAddress " + guest.managementAddress() +
                                             "\nHostKey /etc/ssh-key\nAuthorizedKeysFile /etc/ssh-key.pub\n"
                                             "StrictModes no\nPasswordAuthentication no\nSetEnv" +
                                             variables + "\n");
}

}  // namespace

Logins::Logins(Lab& lab, const Environment& environment) {
  if (access(installed("sshd").c_str(), X_OK) != 0)
    throw std::runtime_error("sshd is missing: run scripts/install-lab");
  for (int node = 0; node < std::ssize(lab.layout().nodes); ++node)
    servers_.push_back(lab.guest(node).start(makeRoot() + makeEtc(lab, lab.guest(node), environment) +
                                             shellCommand({}, {"chroot", "/run/root", installed("sshd"), "-D", "-e"})));
  for (const Job& server : servers_) {
    const auto listening = [&] { return server.transcript().errors.find("Server listening") != std::string::npos; };
    if (!eventually([&] { return listening() || !server.running(); }) || !listening())
      throw std::runtime_error("sshd did not start:\n" + server.transcript().text());
  }
}

std::string Logins::asUser(const std::string& command) {
  return shellCommand({}, {"chroot", "/run/root", "sh", "-ec", command});
}

}  // namespace spark::lab
