#include "tools/setup/network_trial.h"

#include <net/if.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "spark/failure.h"
#include "spark/text.h"
#include "tools/host/remedies.h"
#include "tools/whole_files.h"
#include "topology/files.h"

namespace spark::setup {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLastingNetplan = "/etc/netplan/91-spark-net-setup.yaml";
constexpr const char* kTrialNetplan = "/run/netplan/91-spark-net-setup.yaml";
constexpr const char* kScratchRoot = "/run/spark-net-netplan";
constexpr const char* kRootBeforeTrial = "/run/spark-net-before-trial";
constexpr const char* kTrialRecord = "/run/spark-net-trial.json";

// As optional, a port with no cable does not hold up the boot.
std::string netplanText(const NetworkConfig& network) {
  std::string entries;
  for (const auto& [name, config] : network) {
    // An entry for one that is only brought up would take it from its own profile, and give it a 169.254 address.
    if (config.addresses.empty() && config.mtu == 0) continue;
    entries += "    " + name + ":\n      optional: true\n";
    if (!config.addresses.empty())
      entries += "      addresses: [" + join(config.addresses, ", ") + "]\n      dhcp4: false\n";
    if (config.mtu != 0) entries += format("      mtu: %u\n", config.mtu);
  }
  return "# Written by spark-net setup. Put changes of your own in another file.\nnetwork:\n  version: 2\n" +
         (entries.empty() ? "" : "  ethernets:\n" + entries);
}

std::vector<std::string> changedInterfaces(const NetworkConfig& from, const NetworkConfig& to) {
  std::vector<std::string> names;
  for (const auto& [name, config] : to)
    if (!from.contains(name) || from.at(name) != config) names.push_back(name);
  for (const auto& entry : from)
    if (!to.contains(entry.first)) names.push_back(entry.first);
  return names;
}

std::vector<std::string> addressesOf(const NetworkConfig& network, const std::string& name) {
  return network.contains(name) ? network.at(name).addresses : std::vector<std::string>{};
}

std::string fileOfNetworkd(const std::string& name) { return "/run/systemd/network/10-netplan-" + name + ".network"; }
std::string fileOfNetworkManager(const std::string& name) {
  return "/run/NetworkManager/system-connections/netplan-" + name + ".nmconnection";
}

// A profile is what netplan generates for one interface. One that `fromRoot` lacks is removed.
void copyProfiles(const std::vector<std::string>& names, const std::string& fromRoot, const std::string& toRoot) {
  for (const std::string& name : names)
    for (const std::string& path : {fileOfNetworkd(name), fileOfNetworkManager(name)}) {
      if (!fileExists(fromRoot + path)) {
        fs::remove(toRoot + path);
        continue;
      }
      fs::create_directories(fs::path(toRoot + path).parent_path());
      copyExactly(fromRoot + path, toRoot + path);
    }
}

// Taking something away goes on past what is already gone, such as a device whose cable was pulled.
Actions forgiving(const Actions& actions) {
  return {[run = actions.run](const std::vector<std::string>& words) {
    try {
      run(words);
    } catch (const Failure&) {
      return;
    }
  }};
}

}  // namespace

NetworkTrial::NetworkTrial(std::string root, Journal& journal, Actions actions)
    : root_(std::move(root)), journal_(journal), actions_(std::move(actions)), current_(journal.network) {
  if (const std::optional<std::string> text = readWholeFile(root_ + kTrialRecord)) {
    const Json record = Json::parse(*text);
    current_ = networkFrom(record.at("network"));
    deadline_ = Time(Duration(record.at("deadline").get<Duration::rep>()));
  }
}

NetworkConfig NetworkTrial::with(const std::vector<cluster::InterfaceChange>& changes) const {
  NetworkConfig network = current_;
  for (const cluster::InterfaceChange& change : changes) {
    const std::string folder = root_ + "/sys/class/net/" + change.name;
    if (!isPlainName(change.name) || !fileExists(folder) ||
        change.address.find_first_not_of("0123456789./") != std::string::npos)
      throw Failure(Failure::Kind::kUsage, "there is no interface " + change.name + " to change in that way");
    const InterfaceConfig untouched{.mtuBefore = static_cast<uint32_t>(readNumber(folder + "/mtu")),
                                    .upBefore = (numberAfter(readText(folder + "/flags"), "0x", 16) & IFF_UP) != 0};
    InterfaceConfig& config = network.try_emplace(change.name, untouched).first->second;
    if (!change.address.empty() && std::ranges::count(config.addresses, change.address) == 0)
      config.addresses.push_back(change.address);
    if (change.mtu != 0) config.mtu = change.mtu;
  }
  return network;
}

void NetworkTrial::begin(const NetworkConfig& wanted, Time deadline) {
  if (fileExists(root_ + kLastingNetplan) && !journal_.holdsOurs(kLastingNetplan))
    throw Failure(Failure::Kind::kSystem,
                  format("%s has been edited, and setup would lose that. Move your lines to another file of netplan, "
                         "delete this one, and try again",
                         kLastingNetplan));
  const std::vector<std::string> onTrial = changedInterfaces(journal_.network, current_);
  std::vector<std::string> untouched = changedInterfaces(current_, wanted);
  std::erase_if(untouched, [&](const std::string& name) { return std::ranges::count(onTrial, name) != 0; });
  copyProfiles(untouched, root_, root_ + kRootBeforeTrial);

  const Json record{{"network", networkJson(wanted)}, {"deadline", deadline.time_since_epoch().count()}};
  replaceWholeFile(root_ + kTrialRecord, record.dump() + "\n", 0644);
  const NetworkConfig from = std::exchange(current_, wanted);
  deadline_ = deadline;
  try {
    actions_.startWatchdog();
    fs::create_directories(fs::path(root_ + kTrialNetplan).parent_path());
    replaceWholeFile(root_ + kTrialNetplan, netplanText(wanted), 0600);
    move(from, wanted, generate(), actions_);
  } catch (const std::exception& error) {
    rollBack();
    throw Failure(Failure::Kind::kSystem, std::string(error.what()) + ". The network is as it was");
  }
}

void NetworkTrial::confirm() {
  if (!deadline_)
    throw Failure(Failure::Kind::kSystem,
                  "the network changes were not confirmed in time, and were rolled back. Raise --confirm-within");
  if (current_.empty()) {
    journal_.restoreFile(kLastingNetplan);
  } else {
    journal_.writeFile(kLastingNetplan, netplanText(current_), 0600);
  }
  journal_.network = current_;
  journal_.save();
  fs::remove(root_ + kTrialNetplan);
  close();
}

// It does not run netplan, which may be what failed.
void NetworkTrial::rollBack() {
  if (!deadline_) return;
  fs::remove(root_ + kTrialNetplan);
  try {
    move(current_, journal_.network, root_ + kRootBeforeTrial, forgiving(actions_));
  } catch (const std::exception&) {
    // A profile could not be written. The trial stays open, so that the watchdog tries again.
    changeLinks(current_, journal_.network, forgiving(actions_));
    throw;
  }
  current_ = journal_.network;
  close();
}

void NetworkTrial::close() {
  fs::remove(root_ + kTrialRecord);
  for (const char* folder : {kRootBeforeTrial, kScratchRoot}) fs::remove_all(root_ + folder);
  deadline_.reset();
}

// netplan takes back neither an address nor an MTU that has left its files.
void NetworkTrial::changeLinks(const NetworkConfig& from, const NetworkConfig& to, const Actions& actions) const {
  const auto run = forgiving(actions).run;
  for (const auto& [name, old] : from) {
    const InterfaceConfig now = to.contains(name) ? to.at(name) : InterfaceConfig{};
    for (const std::string& address : old.addresses)
      if (std::ranges::count(now.addresses, address) == 0) run({"ip", "address", "delete", address, "dev", name});
    if (old.mtu != 0 && now.mtu == 0) run({"ip", "link", "set", "dev", name, "mtu", std::to_string(old.mtuBefore)});
    if (!to.contains(name) && !old.upBefore) run({"ip", "link", "set", "dev", name, "down"});
  }
  for (const auto& [name, config] : to) {
    std::vector<std::string> link{"ip", "link", "set", "dev", name, "up"};
    if (config.mtu != 0) link.insert(link.end(), {"mtu", std::to_string(config.mtu)});
    // One from an earlier run may have left the host with its cable.
    if (!fileExists(root_ + "/sys/class/net/" + name)) continue;
    actions.run(link);
    for (const std::string& address : config.addresses) actions.run({"ip", "address", "replace", address, "dev", name});
  }
}

// On the real root, netplan would rewrite the management interface's files too, with any edit that is not yet applied.
std::string NetworkTrial::generate() const {
  const std::string scratch = root_ + kScratchRoot;
  fs::remove_all(scratch);
  for (const std::string folder : {"/lib", "/etc", "/run"}) {
    fs::create_directories(scratch + folder);
    fs::create_directory_symlink(root_ + folder + "/netplan", scratch + folder + "/netplan");
  }
  actions_.run({"netplan", "generate", "--root-dir", scratch});
  return scratch;
}

// `netplan apply` would restart every interface. Here only one whose addresses change is restarted, since that drops
// the addresses that were added by hand.
void NetworkTrial::move(const NetworkConfig& from, const NetworkConfig& to, const std::string& profilesRoot,
                        const Actions& actions) const {
  const std::vector<std::string> names = changedInterfaces(from, to);
  std::vector<std::string> readdressed = names;
  std::erase_if(readdressed, [&](const std::string& name) { return addressesOf(from, name) == addressesOf(to, name); });
  const auto anyHas = [&](const std::vector<std::string>& some, auto fileOf) {
    return std::ranges::any_of(some, [&](const std::string& name) { return fileExists(root_ + fileOf(name)); });
  };
  const bool wasInNetworkd = anyHas(readdressed, fileOfNetworkd);
  const bool wasInNetworkManager = anyHas(names, fileOfNetworkManager);
  copyProfiles(names, profilesRoot, root_);
  if (wasInNetworkd || anyHas(readdressed, fileOfNetworkd))
    actions.run({"systemctl", "reload-or-restart", "systemd-networkd"});
  if (wasInNetworkManager || anyHas(names, fileOfNetworkManager)) actions.run({"nmcli", "connection", "reload"});
  // It fails for a port with no cable, whose profile then starts with the carrier.
  for (const std::string& name : readdressed)
    if (anyHas({name}, fileOfNetworkManager))
      forgiving(actions).run({"nmcli", "--wait", "10", "connection", "up", "netplan-" + name});
  changeLinks(from, to, actions);
}

}  // namespace spark::setup
