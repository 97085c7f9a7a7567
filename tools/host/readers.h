// Each reads one part of an Examination. `root` is the folder that holds sys, proc, run and etc.
#pragma once

#include <functional>

#include "tools/host/examination.h"

namespace spark::inline tools {

// Calls `wait` between two readings of the counters, if those since boot look bad.
std::vector<HalfDetails> readHalfDetails(Host& host, const HostSnapshot& snapshot, const std::string& root,
                                         const std::function<void()>& wait);
// `profiles` is what listProfiles gives.
std::vector<InterfaceDetails> readInterfaceDetails(const HostSnapshot& snapshot, const std::string& root,
                                                   const std::string& profiles = "");
// NetworkManager's, as lines of UUID:NAME:FILE. Only root may look into the folder that holds them.
std::string listProfiles();
// IPv4 ones: those of routes, name servers and open TCP connections.
std::vector<InterfaceAddress> readNetworksInUse(const std::string& root);
SystemFacts readSystem(const std::string& root);

// As NCCL finds it: from the user's account, not from HOME.
std::string homeFolder();
// Only variables on a fixed list, so that no secret is among them.
std::vector<NcclVariable> readVariables(const Environment& environment, const std::string& root,
                                        const std::string& home);

struct NcclProcesses {
  std::vector<CpuFacts::Process> processes;  // this one first
  std::vector<NcclLibrary> libraries;
};
NcclProcesses findNcclProcesses(const std::string& root);

// `running` are the NCCLs that processes have loaded.
LibraryFacts readLibraries(const Environment& environment, const std::vector<NcclLibrary>& running);
// The one that vLLM or PyTorch would load here, or else its bare name.
std::string likeliestNccl();
// Empty if it cannot be told. The library is not loaded.
std::string releaseOfNccl(const std::string& path);

// Without the processes.
CpuFacts readCpus();

}  // namespace spark::inline tools
