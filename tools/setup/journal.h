// The record of all that `setup` has changed on this host, from which `--undo` restores it.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/console.h"

namespace spark::setup {

struct InterfaceConfig {
  std::vector<std::string> addresses;  // with their prefix lengths
  uint32_t mtu = 0;                    // 0 if it is left alone
  uint32_t mtuBefore = 0;
  bool upBefore = true;

  bool operator==(const InterfaceConfig&) const = default;
};
using NetworkConfig = std::map<std::string, InterfaceConfig>;

Json networkJson(const NetworkConfig& network);
NetworkConfig networkFrom(const Json& json);

// Each entry is saved before its change is made, so a run that is killed can be undone too. Paths are under `root`.
// docs/dev/formats.md gives the format, which every later release must read. The calls throw Failure.
class Journal {
 public:
  struct DeviceAccess {
    gid_t group = 0;
    mode_t mode = 0;
  };

  explicit Journal(std::string root);

  void writeFile(const std::string& path, const std::string& content, mode_t mode);
  // False if something else has changed it since, and it was left as it is.
  bool restoreFile(const std::string& path);
  bool holdsOurs(const std::string& path) const;
  std::vector<std::string> files() const;

  void save() const;
  // Once every file has been restored. Removes the folders that it made, and itself.
  void erase();

  NetworkConfig network;  // as it was last confirmed
  std::optional<DeviceAccess> cpuLatencyBefore;

 private:
  struct File {
    bool existed = false;
    std::vector<uint32_t> written;  // the hash of each content that it was given
  };

  std::string backupOf(const std::string& path) const;

  const std::string root_;
  std::map<std::string, File> files_;
  std::vector<std::string> folders_;  // outermost first
};

}  // namespace spark::setup
