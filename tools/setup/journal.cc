#include "tools/setup/journal.h"

#include <unistd.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "spark/failure.h"
#include "spark/hash.h"
#include "spark/text.h"
#include "tools/whole_files.h"

namespace spark::setup {
namespace {

namespace fs = std::filesystem;

constexpr int kJournalFormat = 1;
constexpr const char* kJournalFolder = "/var/lib/spark-net";
constexpr const char* kJournalFile = "/var/lib/spark-net/setup.json";
constexpr const char* kBackupFolder = "/var/lib/spark-net/backup";

}  // namespace

Json networkJson(const NetworkConfig& network) {
  Json json = Json::object();
  for (const auto& [name, config] : network)
    json[name] = {{"addresses", config.addresses},
                  {"mtu", config.mtu},
                  {"mtu_before", config.mtuBefore},
                  {"up_before", config.upBefore}};
  return json;
}

NetworkConfig networkFrom(const Json& json) {
  NetworkConfig network;
  for (const auto& entry : json.items()) {
    const Json& config = entry.value();
    network[entry.key()] = {config.at("addresses"), config.at("mtu"), config.at("mtu_before"), config.at("up_before")};
  }
  return network;
}

Journal::Journal(std::string root) : root_(std::move(root)) {
  const std::optional<std::string> text = readWholeFile(root_ + kJournalFile);
  if (!text) return;
  try {
    const Json json = Json::parse(*text);
    if (json.at("format_version").get<int>() > kJournalFormat)
      throw Failure(Failure::Kind::kUsage,
                    format("%s was written by a newer spark-net. Run setup from that release", kJournalFile));
    for (const auto& entry : json.at("files").items())
      files_[entry.key()] = {entry.value().at("existed"), entry.value().at("written")};
    folders_ = json.at("folders");
    network = networkFrom(json.at("network"));
    if (json.contains("cpu_latency_before"))
      cpuLatencyBefore = {json["cpu_latency_before"].at("group"), json["cpu_latency_before"].at("mode")};
  } catch (const Json::exception& error) {
    throw Failure(Failure::Kind::kSystem,
                  format("%s is damaged (%s). Move %s away to start again; the files that setup replaced are in it",
                         kJournalFile, error.what(), kJournalFolder));
  }
}

void Journal::save() const {
  Json json{{"format_version", kJournalFormat},
            {"files", Json::object()},
            {"folders", folders_},
            {"network", networkJson(network)}};
  for (const auto& [path, file] : files_) json["files"][path] = {{"existed", file.existed}, {"written", file.written}};
  if (cpuLatencyBefore)
    json["cpu_latency_before"] = {{"group", cpuLatencyBefore->group}, {"mode", cpuLatencyBefore->mode}};
  fs::create_directories(root_ + kJournalFolder);
  replaceWholeFile(root_ + kJournalFile, json.dump(2) + "\n", 0644);
}

std::string Journal::backupOf(const std::string& path) const {
  std::string name = path;
  std::ranges::replace(name, '/', '%');
  return root_ + kBackupFolder + "/" + name;
}

bool Journal::holdsOurs(const std::string& path) const {
  const std::optional<std::string> content = readWholeFile(root_ + path);
  return content && files_.contains(path) && std::ranges::count(files_.at(path).written, fnv1a(*content)) != 0;
}

void Journal::writeFile(const std::string& path, const std::string& content, mode_t mode) {
  // What something else has put there since, such as a package, is now the thing to restore.
  if (!holdsOurs(path)) {
    files_[path] = {.existed = fs::exists(fs::symlink_status(root_ + path))};
    if (files_[path].existed) {
      fs::create_directories(root_ + kBackupFolder);
      fs::permissions(root_ + kBackupFolder, fs::perms::owner_all);
      copyExactly(root_ + path, backupOf(path));
    }
  }
  files_[path].written.push_back(fnv1a(content));
  const auto end = static_cast<ptrdiff_t>(folders_.size());
  for (fs::path folder = fs::path(path).parent_path(); !fs::exists(root_ + folder.string());
       folder = folder.parent_path())
    folders_.insert(folders_.begin() + end, folder);
  save();
  fs::create_directories(fs::path(root_ + path).parent_path());
  replaceWholeFile(root_ + path, content, mode);
}

bool Journal::restoreFile(const std::string& path) {
  if (!files_.contains(path)) return true;
  const bool existed = files_[path].existed;
  const bool ours = holdsOurs(path);
  if (ours) existed ? copyExactly(backupOf(path), root_ + path) : void(fs::remove(root_ + path));
  const bool restored = ours || readWholeFile(root_ + path) == (existed ? readWholeFile(backupOf(path)) : std::nullopt);
  files_.erase(path);
  save();
  // The backup of a file that is left stays too.
  if (restored) fs::remove(backupOf(path));
  return restored;
}

std::vector<std::string> Journal::files() const {
  std::vector<std::string> paths;
  for (const auto& entry : files_) paths.push_back(entry.first);
  return paths;
}

void Journal::erase() {
  fs::remove(root_ + kJournalFile);
  folders_.insert(folders_.end(), {kJournalFolder, kBackupFolder});
  // Each stays unless it is empty.
  for (; !folders_.empty(); folders_.pop_back()) rmdir((root_ + folders_.back()).c_str());
}

}  // namespace spark::setup
