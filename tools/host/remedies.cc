#include "tools/host/remedies.h"

#include "spark/text.h"
#include "transport/os/cpu_latency.h"

namespace spark::inline tools {
namespace {

// One change to an interface, in the words of each tool.
struct InterfaceWords {
  enum class Subject : uint8_t { kUp, kMtu, kAddress };

  Subject subject;
  std::string ip;
  std::vector<std::string> netplan;
  std::string networkManager;
};

class CommandWriter {
 public:
  explicit CommandWriter(const Examination& host) : host_(host), system_(host.system.value_or(SystemFacts{})) {}

  std::vector<Step> take() {
    atOnce_.insert(atOnce_.end(), lasting_.begin(), lasting_.end());
    return std::move(atOnce_);
  }

  void operator()(const change::InstallVerbs& /*change*/) { install("libibverbs1 ibverbs-providers"); }

  void operator()(const change::LoadModule& change) {
    now(onHost("modprobe " + change.name));
    keep(writeFile({"/etc/modules-load.d/spark-net-" + change.name + ".conf", {change.name}}));
  }

  void operator()(const change::StartSubnetManager& /*change*/) {
    for (const char* command : {"apt-get update", "apt-get install -y opensm", "systemctl enable --now opensm"})
      now(onHost(command));
  }

  void operator()(const change::UpdateFirmware& /*change*/) {
    for (const char* command : {"fwupdmgr refresh --force", "fwupdmgr update"}) now(onHost(command));
  }

  void operator()(const change::RemoveBond& change) {
    const InterfaceDetails* details = host_.detailsOfInterface(change.bond);
    if (!details || !isPlainName(change.bond) || !std::ranges::all_of(details->bondMembers, isPlainName)) return;
    now(onHost("ip link delete dev " + change.bond));
    for (const std::string& member : details->bondMembers) now(onHost("ip link set dev " + member + " up"));
    if (details->inNetplan && change.bond.find('.') == std::string::npos) {
      keep(onHost("netplan set bonds." + change.bond + "=null"));
      keep(onHost("netplan apply"));
    } else if (isPlainName(details->connection)) {
      keep(onHost("nmcli connection delete " + details->connection));
    }
  }

  // netplan brings up whatever it is told of. As optional, a port with no cable does not hold up the boot.
  void operator()(const change::BringUp& change) {
    changeInterface(change.interface,
                    {InterfaceWords::Subject::kUp, "link set dev " + change.interface + " up", {"optional=true"}, ""});
  }

  void operator()(const change::SetMtu& change) {
    const std::string bytes = std::to_string(change.mtu);
    changeInterface(change.interface, {InterfaceWords::Subject::kMtu,
                                       "link set dev " + change.interface + " mtu " + bytes,
                                       {"mtu=" + bytes},
                                       "802-3-ethernet.mtu " + bytes});
  }

  void operator()(const change::AddAddress& change) {
    changeInterface(change.interface, {InterfaceWords::Subject::kAddress,
                                       "address replace " + change.cidr + " dev " + change.interface,
                                       {"addresses=[" + change.cidr + "]", "dhcp4=false"},
                                       "ipv4.method manual +ipv4.addresses " + change.cidr});
  }

  void operator()(const change::StrictArp& /*change*/) {
    const std::vector<std::string> settings{"net.ipv4.conf.all.arp_ignore=1", "net.ipv4.conf.all.arp_announce=2"};
    now(onHost("sysctl -w " + join(settings, " ")));
    keep(writeFile({"/etc/sysctl.d/90-spark-net.conf", settings}));
  }

  void operator()(const change::RepairConfLine& change) {
    if (isPlainName(change.name))
      edit(change.file, "s/^[^#=]*(" + change.name + R"()\s*=\s*["']?([^"'[:space:]]*).*/\1=\2/)");
  }

  void operator()(const change::UnsetVariable& change) {
    const NcclVariable* variable = host_.variable(change.name);
    if (!variable || !isPlainName(change.name)) return;
    if (variable->file.empty()) now(asUser("unset " + change.name));
    commentOut(change.name, std::nullopt);
  }

  void operator()(const change::SetVariable& change) {
    now(asUser("export " + shellWord(change.name + "=" + change.value)));
    commentOut(change.name, change.value);
  }

  void operator()(const change::AddToLoaderPath& change) {
    const std::string folder = change.library.substr(0, change.library.rfind('/'));
    now(asUser("export LD_LIBRARY_PATH=" + shellWord(folder) + "${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"));
    if (host_.inContainer()) return;
    // Whoever can write to a folder on the loader's path can put code into root's programs.
    const bool installed = folder.starts_with("/usr/") || folder.starts_with("/opt/");
    const std::string lasting = installed ? folder : "/usr/local/lib";
    if (!installed) keep(asRoot("install -D -m 644 -t " + lasting + " " + shellWord(change.library)));
    keep(writeFile({"/etc/ld.so.conf.d/spark-net.conf", {lasting}}));
    keep(asRoot("ldconfig"));
  }

  void operator()(const change::UpgradeNccl& change) {
    if (change.path.find("-packages/nvidia/nccl/") != std::string::npos) {
      now(
          asUser("python3 -m pip install --upgrade --no-deps $(python3 -m pip list --format=freeze | grep -o "
                 "'^nvidia.nccl.cu[0-9]*')"));
    } else if (change.path.starts_with("/usr/lib/")) {
      install("--only-upgrade libnccl2");
    }
  }

  void operator()(const change::LiftMemlock& /*change*/) {
    now(onHost("prlimit --pid $$ --memlock=unlimited"));
    keep(writeFile(memlockFile()));
  }

  void operator()(const change::TurnOffKho& /*change*/) {
    keep(writeFile({"/etc/default/grub.d/90-spark-net.cfg", {"GRUB_CMDLINE_LINUX=\"$GRUB_CMDLINE_LINUX kho=off\""}}));
    keep(onHost("update-grub"));
  }

  void operator()(const change::Rebind& change) {
    now(asRoot(format("taskset -a -p -c %s %u", change.cpus.c_str(), change.process)));
  }

  void operator()(const change::UnbindMpi& /*change*/) {
    keep(asUser("mkdir -p ~/.openmpi && echo hwloc_base_binding_policy=none >> ~/.openmpi/mca-params.conf"));
  }

  void operator()(const change::AllowCpuLatency& /*change*/) {
    now(onHost(std::string("chgrp \"$(id -g)\" ") + kCpuLatencyDevice));
    now(onHost(std::string("chmod g+rw ") + kCpuLatencyDevice));
    const LastingFile rule = cpuLatencyFile("%s");
    keep(pipeInto("printf " + shellWord(rule.lines[0] + "\\n") + " \"$(id -gn)\"", rule.path));
  }

 private:
  // A command that is there already moves to the end, so that `netplan apply` comes once, last.
  static void append(std::vector<Step>& steps, Step step) {
    std::erase(steps, step);
    steps.push_back(std::move(step));
  }
  void now(Step step) { append(atOnce_, std::move(step)); }
  void keep(Step step) { append(lasting_, std::move(step)); }

  Step asUser(const std::string& command) const { return {host_.host.name, command}; }
  Step asRoot(const std::string& command) const { return asUser(system_.root ? command : "sudo " + command); }
  // A container's root is not the host's, and the network and kernel can be changed only on the host.
  Step onHost(const std::string& command) const {
    return host_.inContainer() ? Step{host_.host.name, "sudo " + command, system_.place} : asRoot(command);
  }

  Step pipeInto(const std::string& source, const std::string& path) const {
    Step step = onHost("tee " + shellWord(path));
    step.command.insert(0, source + " | ");
    return step;
  }

  Step writeFile(const LastingFile& file) const {
    std::string source = file.lines.size() == 1 ? "echo" : "printf '%s\\n'";
    for (const std::string& line : file.lines) source += " " + shellWord(line);
    return pipeInto(source, file.path);
  }

  void install(const std::string& packages) {
    now(asRoot("apt-get update"));
    now(asRoot("apt-get install -y " + packages));
  }

  void edit(const std::string& path, const std::string& script) {
    if (path != printable(path) || path.starts_with('-')) return;
    const std::string command = "sed -i -E --follow-symlinks " + shellWord(script) + " " + shellWord(path);
    keep(path.starts_with("/etc/") ? asRoot(command) : asUser(command));
  }

  // Spares the lines that give it the value `wanted`.
  void commentOut(const std::string& name, const std::optional<std::string>& wanted) {
    for (const NcclVariable& variable : host_.variables.value_or(std::vector<NcclVariable>{})) {
      if (variable.name != name || variable.unread || variable.value == wanted) continue;
      const std::string spared = wanted ? "/=" + *wanted + "$/!" : "";
      for (const std::string& path : variable.file.empty() ? variable.profiles : std::vector{variable.file})
        edit(path, spared + "s/^(export )?" + name + "=/# &/");
    }
  }

  // The name goes into YAML and udev rules too, where a shell's quoting would not protect it.
  void changeInterface(const std::string& name, const InterfaceWords& words) {
    if (!isPlainName(name)) return;
    now(onHost("ip " + words.ip));
    const InterfaceDetails* found = host_.detailsOfInterface(name);
    const InterfaceDetails details = found ? *found : InterfaceDetails{};

    // A profile that netplan does not know by this interface's name would compete with one that it wrote.
    if (!details.inNetplan && isPlainName(details.connection)) return keepInProfile(details.connection, words);
    if (!details.inNetplan && newProfileCouldDropAddress(name, words)) return keepInUdev(name, words);
    // A container does not show what its host has, and DGX OS has netplan.
    if (details.inNetplan || system_.hasNetplan || host_.inContainer()) return keepInNetplan(name, words);
    if (!system_.hasNetworkManager) return keepInUdev(name, words);
    // An earlier remedy may have added it, and NetworkManager would take a second of the same name.
    const std::string profile = "spark-net-" + name;
    Step add = onHost("nmcli connection add type ethernet con-name " + profile + " ifname " + name +
                      " ipv4.method disabled ipv6.method link-local");
    add.command.insert(0, "nmcli connection show " + profile + " >/dev/null 2>&1 || ");
    keep(add);
    keepInProfile(profile, words);
  }

  // NetworkManager does not show which profile an interface that is down would have.
  bool newProfileCouldDropAddress(const std::string& name, const InterfaceWords& words) const {
    if (words.subject == InterfaceWords::Subject::kAddress || !host_.system || host_.inContainer()) return false;
    return (words.subject == InterfaceWords::Subject::kUp && system_.hasNetworkManager) ||
           hasAddressFromElsewhere(host_, name);
  }

  void keepInNetplan(const std::string& name, const InterfaceWords& words) {
    std::string key;
    for (const char letter : name) key += letter == '.' ? std::string("\\.") : std::string(1, letter);
    for (const std::string& assignment : words.netplan)
      keep(onHost("netplan set --origin-hint 90-spark-net " + shellWord("ethernets." + key + "." + assignment)));
    keep(onHost("netplan apply"));
  }

  void keepInUdev(const std::string& name, const InterfaceWords& words) {
    constexpr std::array kSubjects{"up", "mtu", "address"};
    keep(writeFile({format("/etc/udev/rules.d/90-spark-net-%s-%s.rules", name.c_str(),
                           kSubjects.at(static_cast<size_t>(words.subject))),
                    {format(R"(ACTION=="add", SUBSYSTEM=="net", NAME=="%s", RUN+="/sbin/ip %s")", name.c_str(),
                            words.ip.c_str())}}));
  }

  // The profile that NetworkManager makes up for an address added by hand does not connect at boot unless told to.
  void keepInProfile(const std::string& profile, const InterfaceWords& words) {
    keep(onHost("nmcli connection modify " + profile + " connection.autoconnect yes" +
                (words.networkManager.empty() ? "" : " " + words.networkManager)));
    keep(onHost("nmcli connection up " + profile));
  }

  const Examination& host_;
  const SystemFacts system_;
  std::vector<Step> atOnce_;
  std::vector<Step> lasting_;
};

}  // namespace

std::string Step::where() const {
  if (leaving == Place::kPod) return "on the Kubernetes node of " + host;
  return "on " + host + (outside() ? ", outside the container" : "");
}

std::vector<Step> commandsFor(const Examination& host, std::vector<change::Any> changes) {
  std::ranges::stable_sort(changes, {}, &change::Any::index);
  CommandWriter writer(host);
  for (const change::Any& change : changes) std::visit(writer, change);
  return writer.take();
}

bool isPlainName(const std::string& name) {
  const auto plain = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '.' || letter == '_' || letter == '-';
  };
  return !name.empty() && name.front() != '-' && std::ranges::all_of(name, plain);
}

bool hasAddressFromElsewhere(const Examination& host, const std::string& interface) {
  const InterfaceDetails* details = host.detailsOfInterface(interface);
  const auto isConfigured = [](const InterfaceAddress& owned) { return !owned.address.isV6LinkLocal(); };
  return !(details && details->inNetplan) && std::ranges::any_of(host.host.interfaces, [&](const Interface& each) {
    return each.name == interface && std::ranges::any_of(each.addresses, isConfigured);
  });
}

LastingFile memlockFile() {
  return {"/etc/security/limits.d/90-spark-net.conf", {"* - memlock unlimited", "root - memlock unlimited"}};
}

LastingFile cpuLatencyFile(const std::string& group) {
  return {"/etc/udev/rules.d/90-spark-net-cpu-latency.rules",
          {R"(KERNEL=="cpu_dma_latency", GROUP=")" + group + R"(", MODE="0660")"}};
}

}  // namespace spark::inline tools
