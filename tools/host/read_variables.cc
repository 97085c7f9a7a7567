// The variables that a job started here would have: the environment, and then NCCL's configuration files.
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>

#include "settings/profile.h"
#include "settings/table.h"
#include "settings/values.h"
#include "tools/host/readers.h"
#include "topology/files.h"

namespace spark::inline tools {
namespace {

constexpr size_t kLongestVariable = 1023;  // NCCL cuts a file's names and values there
constexpr size_t kMostVariables = 256;

// Besides those in the table of settings.
constexpr std::array kRecordedVariables{"NCCL_NET",
                                        "NCCL_NET_PLUGIN",
                                        "NCCL_TUNER_PLUGIN",
                                        "NCCL_CONF_FILE",
                                        "NCCL_MIN_NCHANNELS",
                                        "NCCL_MAX_NCHANNELS",
                                        "NCCL_MIN_NRINGS",
                                        "NCCL_MAX_NRINGS",
                                        "NCCL_MIN_CTAS",
                                        "NCCL_MAX_CTAS",
                                        "NCCL_ALGO",
                                        "NCCL_PROTO",
                                        "NCCL_BUFFSIZE",
                                        "NCCL_NTHREADS",
                                        "NCCL_PROXY_CPUSET",
                                        "NCCL_IGNORE_CPU_AFFINITY",
                                        "NCCL_IB_MERGE_NICS",
                                        "NCCL_DEBUG",
                                        "NCCL_CROSS_NIC",
                                        "NCCL_IB_QPS_PER_CONNECTION",
                                        "NCCL_IB_SPLIT_DATA_ON_QPS",
                                        "NCCL_SOCKET_FAMILY",
                                        "GLOO_SOCKET_IFNAME",
                                        "VLLM_HOST_IP"};

// NCCL_CONF_FILE may name anything, and reading a pipe or a device might never end.
std::vector<std::string> linesOfSmallFile(const std::string& path) {
  constexpr off_t kLargestFile = 1 << 20;
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size > kLargestFile) return {};
  // Not by readText, which would hide a carriage return at the end.
  std::ifstream file(path);
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

class VariableReader {
 public:
  VariableReader() {
    for (const Setting& setting : settingsTable()) names_.push_back(setting.name);
  }

  void addEnvironment(const Environment& environment) {
    for (const std::string& entry : environment)
      if (const size_t sign = entry.find('='); sign != std::string::npos)
        add({.name = entry.substr(0, sign), .value = entry.substr(sign + 1)});
  }

  // NCCL takes all before the first = as the name, so that "export NAME" and "NAME " are other variables.
  void addConfiguration(const std::string& root, const std::string& path) {
    for (const std::string& line : linesOfSmallFile(root + path)) {
      const size_t sign = line.find('=');
      const size_t start = line.find("NCCL_");
      if (sign == std::string::npos || start > sign || line.find('#') < start) continue;
      if (start > 0 && (line[start - 1] == '_' || std::isalnum(static_cast<unsigned char>(line[start - 1])))) continue;
      const std::string name{trimmed(line.substr(start, sign - start))};
      add({.name = name, .value = line.substr(sign + 1), .file = path, .unread = name.size() != sign});
    }
  }

  // It stands in for the variable, even for one that is set to nothing.
  void addSavedProfile(Environment environment, const std::string& root) {
    const auto set = std::ranges::find_if(
        variables, [](const NcclVariable& variable) { return variable.name == kProfileVariable && !variable.unread; });
    if (set != variables.end()) environment.insert(environment.begin(), set->name + "=" + set->value);
    if (const std::optional<SavedProfile> saved = findSavedProfile(environment, root))
      variables.insert(set, {kProfileVariable, saved->text.substr(0, kLongestVariable), saved->path});
  }

  // Only a line that does nothing else, and is in no block, can safely be commented out.
  void noteProfile(const std::string& root, const std::string& path) {
    for (const std::string& line : linesOfSmallFile(root + path)) {
      const std::string assignment = line.starts_with("export ") ? line.substr(line.find(' ') + 1) : line;
      if (assignment.find_first_of(" \t;&|\\") != std::string::npos) continue;
      for (NcclVariable& variable : variables)
        if (variable.file.empty() && assignment.starts_with(variable.name + "=") &&
            std::ranges::count(variable.profiles, path) == 0)
          variable.profiles.push_back(path);
    }
  }

  std::vector<NcclVariable> variables;

 private:
  void add(NcclVariable variable) {
    if (std::ranges::count(names_, variable.name) == 0) {
      // A misspelt setting is worth naming, but its value could be anything.
      if (!variable.name.starts_with(kOurPrefix) || trimmed(variable.value).empty()) return;
      variable.value = kWithheld;
    }
    variable.name = variable.name.substr(0, kLongestVariable);
    variable.value = variable.value.substr(0, kLongestVariable);
    if (variables.size() < kMostVariables) variables.push_back(std::move(variable));
  }

  std::vector<std::string> names_{kRecordedVariables.begin(), kRecordedVariables.end()};
};

}  // namespace

std::string homeFolder() {
  passwd account{};
  passwd* found = nullptr;
  std::array<char, 16384> room{};
  getpwuid_r(getuid(), &account, room.data(), room.size(), &found);
  return found ? found->pw_dir : "";
}

std::vector<NcclVariable> readVariables(const Environment& environment, const std::string& root,
                                        const std::string& home) {
  VariableReader reader;
  reader.addEnvironment(environment);
  const std::string named = valueIn(environment, "NCCL_CONF_FILE");
  if (!named.empty() || !home.empty()) reader.addConfiguration(root, named.empty() ? home + "/.nccl.conf" : named);
  reader.addConfiguration(root, "/etc/nccl.conf");
  reader.addSavedProfile(environment, root);

  for (const char* name : {"/.bashrc", "/.bash_profile", "/.profile", "/.zshrc"}) reader.noteProfile(root, home + name);
  for (const char* path : {"/etc/environment", "/etc/profile", "/etc/bash.bashrc"}) reader.noteProfile(root, path);
  for (const std::string& name : listFolder(root + "/etc/profile.d"))
    reader.noteProfile(root, "/etc/profile.d/" + name);
  return std::move(reader.variables);
}

}  // namespace spark::inline tools
