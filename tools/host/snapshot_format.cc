// Version 1 of the snapshot format. Every later release must read it, so a field may be added but never renamed,
// removed or given another meaning. docs/dev/formats.md describes it.
#include <charconv>
#include <nlohmann/json.hpp>

#include "spark/failure.h"
#include "spark/text.h"
#include "spark/version.h"
#include "tools/host/examination.h"

namespace spark::inline tools {
namespace {

constexpr const char* kSnapshotFormat = "spark-net snapshot";
constexpr uint64_t kSnapshotVersion = 1;
constexpr size_t kLongestSnapshotText = 4096;
constexpr size_t kLongestSnapshotList = 4096;
constexpr size_t kShortSnapshotList = 256;
constexpr size_t kMostSnapshotEntries = 1024;  // GIDs of a half, or addresses of an interface

// A value in a document, which is either read or written. One description of each structure so serves both ways.
class Slot {
 public:
  explicit Slot(Json& target) : out_(&target) {}
  Slot(const Json& value, std::string path) : in_(&value), path_(std::move(path)) {}

  bool reading() const { return in_ != nullptr; }

  // A field that is absent or null keeps its default.
  template <class Value, class... Extra>
  void field(const char* key, Value& value, Extra... extra) {
    if (std::optional<Slot> slot = child(key)) map(*slot, value, extra...);
  }

  template <class Value, class... Extra>
  void required(const char* key, Value& value, Extra... extra) {
    if (reading() && !child(key)) refuse(format("an object with \"%s\"", key));
    field(key, value, extra...);
  }

  void flag(bool& value) { transfer(value, reading() && in_->is_boolean(), "true or false"); }

  void text(std::string& value, size_t longest = kLongestSnapshotText) {
    if (!reading()) value.resize(std::min(value.size(), longest / 3));  // a bad byte becomes three
    transfer(value, reading() && in_->is_string() && in_->get_ref<const std::string&>().size() <= longest,
             format("a string of at most %zu bytes", longest));
  }

  void number(uint64_t& value, uint64_t most) {
    transfer(value, reading() && in_->is_number_unsigned() && in_->get<uint64_t>() <= most,
             "a whole number from 0 to " + std::to_string(most));
  }

  void fraction(double& value, double most) {
    transfer(value, reading() && in_->is_number() && in_->get<double>() >= 0 && in_->get<double>() <= most,
             format("a number from 0 to %g", most));
  }

  // Returns the length.
  size_t list(size_t length, size_t most) {
    if (!reading()) {
      *out_ = Json::array();
      return std::min(length, most);
    }
    if (!in_->is_array() || in_->size() > most) refuse(format("a list of at most %zu", most));
    return in_->size();
  }

  Slot item(size_t index) {
    return reading() ? Slot((*in_)[index], format("%s[%zu]", path_.c_str(), index)) : Slot((*out_)[index]);
  }

  [[noreturn]] void refuse(const std::string& wanted) const {
    throw Failure(Failure::Kind::kUsage, (path_.empty() ? "it" : path_) + " must be " + wanted);
  }

 private:
  template <class Value>
  void transfer(Value& value, bool fits, const std::string& wanted) {
    if (!reading()) {
      *out_ = value;
      return;
    }
    if (!fits) refuse(wanted);
    value = in_->get<Value>();
  }

  std::optional<Slot> child(const char* key) {
    if (!reading()) return Slot((*out_)[key]);
    if (!in_->is_object()) refuse("an object");
    const auto found = in_->find(key);
    if (found == in_->end() || found->is_null()) return std::nullopt;
    return Slot(*found, path_.empty() ? key : path_ + "." + key);
  }

  const Json* in_ = nullptr;
  Json* out_ = nullptr;
  std::string path_;
};

void map(Slot& slot, bool& value) { slot.flag(value); }
void map(Slot& slot, std::string& value) { slot.text(value); }
void map(Slot& slot, double& value, double most) { slot.fraction(value, most); }

template <std::unsigned_integral Number>
void map(Slot& slot, Number& value, uint64_t most = std::numeric_limits<Number>::max()) {
  uint64_t wide = value;
  slot.number(wide, most);
  value = static_cast<Number>(wide);
}

template <class Item>
void map(Slot& slot, std::vector<Item>& items, size_t most = kLongestSnapshotList) {
  items.resize(slot.list(items.size(), most));
  for (size_t index = 0; index < items.size(); ++index) {
    Slot item = slot.item(index);
    map(item, items[index]);
  }
}

template <class Value, class... Extra>
void map(Slot& slot, std::optional<Value>& value, Extra... extra) {
  if (slot.reading()) value.emplace();
  if (value) map(slot, *value, extra...);
}

// `words` are in the order of the enumerators.
template <class Choice>
requires std::is_enum_v<Choice>
void map(Slot& slot, Choice& value, const std::vector<std::string>& words) {
  std::string word = words.at(static_cast<size_t>(value));
  slot.text(word);
  const auto found = std::ranges::find(words, word);
  if (found == words.end()) slot.refuse("one of " + join(words, ", "));
  value = static_cast<Choice>(found - words.begin());
}

struct AsGuid {};

// In hexadecimal, since many JSON tools round numbers past 2^53.
void map(Slot& slot, uint64_t& guid, AsGuid /*tag*/) {
  std::string text = format("%016llx", static_cast<unsigned long long>(guid));
  slot.text(text);
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), guid, 16);
  if (error != std::errc() || end != text.data() + text.size()) slot.refuse("up to 16 hexadecimal digits");
}

void map(Slot& slot, Address& address) {
  std::string text = address.text();
  slot.text(text);
  const std::optional<Address> parsed = Address::parse(text);
  if (!parsed) slot.refuse("an IP address");
  address = *parsed;
}

void map(Slot& slot, CpuSet& cpus) {
  std::string text = slot.reading() ? "" : cpuListText(cpus);
  slot.text(text, 16 * cpus.size());
  const std::optional<CpuSet> parsed = parseCpuList(text);
  if (!parsed) slot.refuse("a list of CPUs such as 0-4,10");
  cpus = *parsed;
}

using Words = std::vector<std::string>;

void map(Slot& slot, InterfaceAddress& owned) {
  slot.required("address", owned.address);
  slot.required("prefix", owned.prefixLength, owned.address.isV4() ? 32U : 128U);
  slot.field("tentative", owned.tentative);
}

void map(Slot& slot, Interface& interface) {
  slot.required("name", interface.name);
  slot.field("index", interface.index);
  slot.field("kind", interface.kind, Words{"wired", "wireless", "loopback", "bridge", "tunnel"});
  slot.required("up", interface.up);
  slot.field("mtu", interface.mtu);
  slot.field("speed_mbps", interface.speedMbps);
  slot.field("vlan", interface.vlan);
  slot.field("addresses", interface.addresses, kMostSnapshotEntries);
}

void map(Slot& slot, GidEntry& entry) {
  slot.required("index", entry.index);
  slot.required("address", entry.gid.address);
  slot.required("type", entry.gid.type, Words{"infiniband", "roce-v1", "roce-v2"});
  slot.field("interface_index", entry.interfaceIndex);
}

void map(Slot& slot, HalfInfo& half) {
  slot.required("name", half.name);
  slot.field("port_number", half.portNumber);
  slot.required("guid", half.nodeGuid, AsGuid{});
  slot.field("system_guid", half.systemImageGuid, AsGuid{});
  slot.field("switch_id", half.switchId);
  slot.field("port_name", half.portName);
  slot.field("pci_address", half.pciAddress);
  slot.field("pcie_gts", half.pcieGts, 1024.0);
  slot.field("pcie_width", half.pcieWidth, 255U);
  slot.field("interface", half.interface);
  slot.field("infiniband", half.infiniBand);
  slot.required("state", half.state, Words{"down", "init", "active"});
  slot.required("mtu", half.mtu, 4096U);
  slot.field("wire_mbps", half.wireMbps);
  slot.field("lid", half.lid);
  slot.field("gids", half.gids, kMostSnapshotEntries);
}

void map(Slot& slot, HostSnapshot& host) {
  slot.required("name", host.name);
  slot.field("boot_id", host.bootId);
  slot.field("verbs_error", host.verbsError);
  slot.required("halves", host.halves, kShortSnapshotList);
  slot.field("interfaces", host.interfaces);
  slot.field("sysfs_devices", host.sysfsDevices, kShortSnapshotList);
  slot.field("unusable_devices", host.unusableDevices, kShortSnapshotList);
  slot.field("has_device_files", host.hasDeviceFiles);
  slot.field("has_nic_on_pci_bus", host.hasNicOnPciBus);
  slot.field("memlock_bytes", host.memlockBytes);
  slot.field("has_ipc_lock", host.hasIpcLock);
}

void map(Slot& slot, HalfCounters& counters) {
  slot.required("packets", counters.packets);
  slot.field("loss_events", counters.lossEvents);
  slot.field("congestion_events", counters.congestionEvents);
}

void map(Slot& slot, HalfDetails& details) {
  slot.required("name", details.name);
  slot.field("firmware", details.firmware);
  slot.field("numa_node", details.numaNode);
  slot.field("since_boot", details.sinceBoot);
  slot.field("lately", details.lately);
}

void map(Slot& slot, InterfaceDetails& details) {
  slot.required("name", details.name);
  slot.field("enabled", details.enabled);
  slot.field("carrier_losses", details.carrierLosses);
  slot.field("arp_ignore", details.arpIgnore);
  slot.field("bond_members", details.bondMembers, kShortSnapshotList);
  slot.field("in_netplan", details.inNetplan);
  slot.field("connection", details.connection);
  slot.field("has_own_profile", details.hasOwnProfile);
  slot.field("has_master", details.hasMaster);
}

void map(Slot& slot, SystemFacts& system) {
  slot.field("kernel", system.kernel);
  slot.field("architecture", system.architecture);
  slot.field("product", system.product);
  // Snapshots of the first release say only whether it is a container.
  bool container = system.place != Place::kHost;
  slot.field("container", container);
  if (slot.reading() && container) system.place = Place::kDocker;
  slot.field("place", system.place, Words{"host", "docker", "rootless", "kubernetes"});
  slot.field("root", system.root);
  slot.field("has_netplan", system.hasNetplan);
  slot.field("has_network_manager", system.hasNetworkManager);
  slot.field("cma_total_kib", system.cmaTotalKib);
  slot.field("cma_free_kib", system.cmaFreeKib);
  slot.field("cpu_latency_device", system.cpuLatencyDevice, Words{"absent", "denied", "writable"});
  slot.field("default_route", system.defaultRoute);
  slot.field("name_is_loopback", system.nameIsLoopback);
  slot.field("has_nvidia_sync", system.hasNvidiaSync);
  slot.field("networks_in_use", system.networksInUse, kShortSnapshotList);
}

void map(Slot& slot, NcclVariable& variable) {
  slot.required("name", variable.name);
  slot.required("value", variable.value);
  slot.field("file", variable.file);
  slot.field("unread", variable.unread);
  slot.field("profiles", variable.profiles, size_t{16});
}

void map(Slot& slot, NcclLibrary& library) {
  slot.required("path", library.path);
  slot.field("release", library.release);
  slot.field("running", library.running);
}

void map(Slot& slot, LibraryFacts& libraries) {
  slot.field("plugin", libraries.plugin);
  slot.field("plugin_error", libraries.pluginError);
  slot.field("plugin_nearby", libraries.pluginNearby);
  slot.field("other_tuner", libraries.otherTuner);
  slot.field("nccl", libraries.nccl, kShortSnapshotList);
}

void map(Slot& slot, CpuFacts::Kind& kind) {
  slot.required("cpus", kind.cpus);
  slot.field("speed", kind.speed, UINT32_MAX);
}

void map(Slot& slot, CpuFacts::Node& node) {
  slot.required("number", node.number);
  slot.required("cpus", node.cpus);
}

void map(Slot& slot, CpuFacts::Process& process) {
  slot.field("id", process.id);
  slot.required("name", process.name);
  slot.required("cpus", process.cpus);
}

void map(Slot& slot, CpuFacts& cpus) {
  slot.field("error", cpus.error);
  slot.field("kinds", cpus.kinds, kShortSnapshotList);
  slot.field("nodes", cpus.nodes);
  slot.field("processes", cpus.processes, kShortSnapshotList);
}

void map(Slot& slot, Examination& examination) {
  slot.field("made_by", examination.version);
  slot.field("time", examination.time);
  slot.required("host", examination.host);
  slot.field("half_details", examination.halfDetails, kShortSnapshotList);
  slot.field("interface_details", examination.interfaceDetails, kMostSnapshotEntries);
  slot.field("system", examination.system);
  slot.field("variables", examination.variables, kShortSnapshotList);
  slot.field("libraries", examination.libraries);
  slot.field("cpus", examination.cpus);
}

}  // namespace

Json toJson(const Examination& examination) {
  Json document{{"format", kSnapshotFormat}, {"format_version", kSnapshotVersion}};
  Examination copy = examination;
  Slot slot(document);
  map(slot, copy);
  return document;
}

Examination examinationFrom(const Json& document, const std::string& source) {
  if (!document.is_object() || !document.contains("format") || document["format"] != kSnapshotFormat)
    throw Failure(Failure::Kind::kUsage, source + " is JSON but not a snapshot; make one with spark-net snapshot");
  uint64_t version = 0;
  Examination examination;
  try {
    Slot slot(document, "");
    slot.required("format_version", version);
    if (version == 0) throw Failure(Failure::Kind::kUsage, "format_version must be at least 1");
    if (version <= kSnapshotVersion) map(slot, examination);
  } catch (const Failure& failure) {
    throw Failure(Failure::Kind::kUsage,
                  source + " is a damaged snapshot: " + failure.what() + "; make it again with spark-net snapshot");
  }
  if (version > kSnapshotVersion)
    throw Failure(Failure::Kind::kUsage, source + " is a snapshot of format " + std::to_string(version) +
                                             ", newer than the " + std::to_string(kSnapshotVersion) +
                                             " that spark-net " + versionText() + " reads; update spark-net");
  return examination;
}

}  // namespace spark::inline tools
