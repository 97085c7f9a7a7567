// The changes to a host that fix a finding. `doctor` prints them as commands, and `setup` makes and undoes some.
#pragma once

#include <cstdint>
#include <string>
#include <variant>

namespace spark::inline topology {
namespace change {

struct InstallVerbs {};
struct LoadModule {
  std::string name;
};
struct StartSubnetManager {};
struct UpdateFirmware {};

struct RemoveBond {
  std::string bond;
};
struct BringUp {
  std::string interface;
};
struct SetMtu {
  std::string interface;
  uint32_t mtu = 0;
};
struct AddAddress {
  std::string interface;
  std::string cidr;  // IPv4, with its prefix length
};
struct StrictArp {};

struct RepairConfLine {
  std::string file;
  std::string name;
};
struct UnsetVariable {
  std::string name;
};
// In this shell only, so that no job gets it unasked.
struct SetVariable {
  std::string name;
  std::string value;
};
struct AddToLoaderPath {
  std::string library;
};
struct UpgradeNccl {
  std::string path;
};

struct LiftMemlock {};
struct TurnOffKho {};
struct Rebind {
  uint32_t process = 0;
  std::string cpus;
};
struct UnbindMpi {};
struct AllowCpuLatency {};

// In the order in which they must be made.
using Any = std::variant<InstallVerbs, LoadModule, StartSubnetManager, UpdateFirmware, RemoveBond, BringUp, SetMtu,
                         AddAddress, StrictArp, RepairConfLine, UnsetVariable, SetVariable, AddToLoaderPath,
                         UpgradeNccl, LiftMemlock, TurnOffKho, Rebind, UnbindMpi, AllowCpuLatency>;

}  // namespace change

struct Change {
  change::Any what;
  std::string host;
};

}  // namespace spark::inline topology
