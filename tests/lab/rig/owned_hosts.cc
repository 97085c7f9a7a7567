#include "tests/lab/rig/owned_hosts.h"

#include <stdexcept>

namespace spark::lab {

OwnedHosts::OwnedHosts(Lab& lab, const std::vector<std::string>& files) {
  std::string hosts;
  for (int node = 0; node < std::ssize(lab.layout().nodes); ++node)
    hosts += lab.guest(node).managementAddress() + " " + lab.guest(node).hostName() + "\n";
  for (int node = 0; node < std::ssize(lab.layout().nodes); ++node) {
    std::vector<std::string> words{LAB_OWNED_HOST, kRoot, installed(""), hosts, kPassword};
    if (node == 0) words.insert(words.end(), files.begin(), files.end());
    servers_.push_back(lab.guest(node).start(shellCommand({}, words)));
  }
  for (const Job& server : servers_) {
    const auto listening = [&] { return server.transcript().errors.find("Server listening") != std::string::npos; };
    if (!eventually([&] { return listening() || !server.running(); }) || !listening())
      throw std::runtime_error("a guest did not get its own root:\n" + server.transcript().text());
  }
}

std::string OwnedHosts::asRoot(const std::string& command) {
  return shellCommand({}, {"chroot", kRoot, "sh", "-ec", command});
}

std::string OwnedHosts::asOwner(const Guest& guest, const std::string& command) {
  return shellCommand({}, {"chroot", kRoot, "ssh", "-i", "/etc/ssh/host-key", "owner@" + guest.hostName(), command});
}

}  // namespace spark::lab
