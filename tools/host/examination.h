// Everything that `doctor` reads from one host. `snapshot` saves it, and the diagnosis is a pure function of it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "settings/reading.h"
#include "tools/console.h"
#include "tools/host/cpu_set.h"
#include "topology/snapshot.h"

namespace spark::inline tools {

// What the plugin does not need to know about a half.
struct HalfDetails {
  std::string name;  // as halfName gives it
  std::string firmware;
  std::optional<uint32_t> numaNode;
  std::optional<HalfCounters> sinceBoot;
  std::optional<HalfCounters> lately;  // over a moment; read only where those since boot look bad
};

// The same for an interface: a half's, or a bond.
struct InterfaceDetails {
  std::string name;
  bool enabled = true;  // administratively up
  uint32_t carrierLosses = 0;
  uint32_t arpIgnore = 0;  // the value in force: the greater of its own and that of "all"
  std::vector<std::string> bondMembers;
  bool inNetplan = false;
  std::string connection;      // the UUID of its NetworkManager profile, or empty
  bool hasOwnProfile = false;  // that profile was saved by somebody, and is not netplan's for this name
  bool hasMaster = false;      // it is in a bond or a bridge
};

// Where the command runs, which decides what a user can change, and how.
enum class Place : uint8_t { kHost, kDocker, kRootless, kPod };

struct SystemFacts {
  enum class DeviceAccess : uint8_t { kAbsent, kDenied, kWritable };

  std::string kernel;
  std::string architecture;
  std::string product;
  Place place = Place::kHost;
  bool root = false;
  bool hasNetplan = false;
  bool hasNetworkManager = false;
  std::optional<uint64_t> cmaTotalKib;
  std::optional<uint64_t> cmaFreeKib;
  std::optional<DeviceAccess> cpuLatencyDevice;
  std::optional<std::string> defaultRoute;      // its interface; empty if there is none
  bool nameIsLoopback = false;                  // /etc/hosts gives the host's own name a loopback address
  bool hasNvidiaSync = false;                   // its netplan file
  std::vector<InterfaceAddress> networksInUse;  // private ones that it reaches through a router
};

// In place of the value of a variable that is not known, and so could hold anything.
inline constexpr const char* kWithheld = "(withheld)";

// One assignment to a variable that NCCL or the plugin reads.
struct NcclVariable {
  std::string name;
  std::string value;
  std::string file;                   // the nccl.conf or saved profile that holds it; empty for the environment
  bool unread = false;                // on a line of that file from which NCCL takes another name
  std::vector<std::string> profiles;  // shell start-up files that set it too
};

struct NcclLibrary {
  std::string path;
  std::string release;  // 2.28.9, or empty if it cannot be told
  bool running = false;
};

struct LibraryFacts {
  std::string plugin;        // the path at which the loader finds it, or empty
  std::string pluginError;   // the loader's reason, if it finds the plugin and cannot load it
  std::string pluginNearby;  // a copy that was built or installed with this command, or empty
  std::string otherTuner;    // a libnccl-tuner.so on the loader's path, or empty
  std::vector<NcclLibrary> nccl;
};

struct CpuFacts {
  struct Kind {
    CpuSet cpus;
    uint64_t speed = 0;  // in any unit that all kinds share; 0 if unknown
  };
  struct Node {
    uint32_t number = 0;
    CpuSet cpus;
  };
  struct Process {
    uint32_t id = 0;  // 0 for the command itself
    std::string name;
    CpuSet cpus;  // on which any of its threads may run
  };

  std::string error;  // why hwloc gave no kinds or nodes, or empty
  std::vector<Kind> kinds;
  std::vector<Node> nodes;
  std::vector<Process> processes;  // the command, and those that have loaded NCCL or the plugin
};

// A part that is absent was not read, and the checks that need it are reported as not made.
struct Examination {
  std::string version;  // of the spark-net that made it
  HostSnapshot host;
  std::string time;  // in UTC
  std::vector<HalfDetails> halfDetails;
  std::optional<std::vector<InterfaceDetails>> interfaceDetails;
  std::optional<SystemFacts> system;
  std::optional<std::vector<NcclVariable>> variables;  // in NCCL's order, where the first of a name wins
  std::optional<LibraryFacts> libraries;
  std::optional<CpuFacts> cpus;

  Place place() const { return system ? system->place : Place::kHost; }
  bool inContainer() const { return place() != Place::kHost; }
  // What a job would have, nccl.conf included.
  Environment environment() const;
  Reading reading() const;
  // Each is null if there is none.
  const NcclVariable* variable(const std::string& name) const;
  const HalfInfo* half(const std::string& name) const;
  const HalfDetails* detailsOfHalf(const std::string& name) const;
  const InterfaceDetails* detailsOfInterface(const std::string& name) const;
};

// Reads this host, and changes nothing.
Examination examineThisHost();
// Only its `host` and `variables`, which is quicker.
Examination glanceAtThisHost();

Json toJson(const Examination& examination);
// Throws Failure of kind kUsage, naming `source`.
Examination examinationFrom(const Json& document, const std::string& source);

}  // namespace spark::inline tools
