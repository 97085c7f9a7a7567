#include "tools/host/examination.h"

#include <ctime>
#include <thread>

#include "settings/profile.h"
#include "spark/failure.h"
#include "spark/version.h"
#include "tools/host/readers.h"
#include "topology/findings.h"
#include "topology/linux_host.h"
#include "topology/wording.h"
#include "transport/os/system_verbs.h"

namespace spark::inline tools {
namespace {

template <class Item>
const Item* itemNamed(const std::vector<Item>& items, const std::string& name) {
  for (const Item& item : items)
    if (item.name == name) return &item;
  return nullptr;
}

struct HostWithVerbs {
  HostWithVerbs() {
    try {
      verbs = loadSystemVerbs();
      host.emplace(verbs.get(), "");
    } catch (const Failure& failure) {
      host.emplace(nullptr, failure.what());
    }
  }

  std::unique_ptr<Verbs> verbs;
  std::optional<LinuxHost> host;
};

std::string timeInUtc() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> room{};
  return {room.data(), std::strftime(room.data(), room.size(), "%FT%TZ", gmtime_r(&now, &parts))};
}

Examination glanceAt(Host& host) {
  return {.version = versionText(),
          .host = host.snapshot(),
          .time = timeInUtc(),
          .variables = readVariables(currentEnvironment(), "", homeFolder())};
}

}  // namespace

Environment Examination::environment() const {
  Environment entries;
  if (!variables) return entries;
  for (const NcclVariable& each : *variables)
    if (variable(each.name) == &each) entries.push_back(each.name + "=" + each.value);
  return entries;
}

Reading Examination::reading() const {
  const NcclVariable* profile = variable(kProfileVariable);
  if (!profile || !profile->file.ends_with(kSavedProfileName)) return readSettings(environment());
  return readSettings(environment(), SavedProfile{profile->file, profile->value});
}

const NcclVariable* Examination::variable(const std::string& name) const {
  if (!variables) return nullptr;
  for (const NcclVariable& each : *variables)
    if (each.name == name && !each.unread) return &each;
  return nullptr;
}

const HalfInfo* Examination::half(const std::string& name) const {
  for (const HalfInfo& each : host.halves)
    if (halfName(each) == name) return &each;
  return nullptr;
}

const HalfDetails* Examination::detailsOfHalf(const std::string& name) const { return itemNamed(halfDetails, name); }

const InterfaceDetails* Examination::detailsOfInterface(const std::string& name) const {
  return interfaceDetails ? itemNamed(*interfaceDetails, name) : nullptr;
}

Examination glanceAtThisHost() {
  HostWithVerbs system;
  return glanceAt(*system.host);
}

Examination examineThisHost() {
  HostWithVerbs system;
  Examination examination = glanceAt(*system.host);
  examination.halfDetails =
      readHalfDetails(*system.host, examination.host, "", [] { std::this_thread::sleep_for(500ms); });
  examination.interfaceDetails = readInterfaceDetails(examination.host, "", listProfiles());
  examination.system = readSystem("");
  const NcclProcesses running = findNcclProcesses("");
  examination.libraries = readLibraries(examination.environment(), running.libraries);
  examination.cpus = readCpus();
  examination.cpus->processes = running.processes;
  return examination;
}

}  // namespace spark::inline tools
