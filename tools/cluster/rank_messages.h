// What `tune` says to its agents. Each agent keeps one rank, a process that runs NCCL, and passes most of it on.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "spark/clock.h"
#include "spark/tuner_trial.h"

namespace spark::cluster {

inline constexpr uint64_t kLargestCollective = uint64_t{256} << 20;
inline constexpr uint32_t kMostOperations = 90;  // in one timed run: those of a decode step

using NcclId = std::array<uint8_t, 128>;

struct ListGpuUsers {};
struct GpuUsers {
  std::vector<std::string> processes;  // "python3 (process 4711)"
};

// Each of the next five is answered with RankReport within a moment.

struct StartRank {
  enum class Network : uint8_t { kStockAsInstalled, kStockAtItsBest, kPlugin };

  Network network = Network::kPlugin;
  std::vector<std::string> variables;  // NAME=VALUE, in place of the host's
  std::string image;                   // or empty
  std::string nccl;                    // or empty, for the one that a job would find
  std::string callersNccl;  // the first place to look, since a login by ssh lacks the caller's Python environment
  uint32_t rank = 0;
  uint32_t ranks = 0;
  uint64_t memoryLimit = 0;
  Duration timeout{};  // of one step
};
struct JoinRanks {
  NcclId id{};
};

enum class Launch : uint8_t { kEager, kGraph };
// What is timed.
struct Cell {
  nccl::Collective collective = nccl::Collective::kAllReduce;  // or kAllGather, whose size is that of its result
  uint64_t bytes = 0;
  Launch launch = Launch::kEager;

  auto operator<=>(const Cell&) const = default;
};
struct TimeCollective {
  Cell cell;
  uint32_t operations = 1;
  std::optional<TunerChoice> choice;  // in place of the tuner's
  uint32_t salt = 0;                  // varies the inputs, so that an earlier result cannot pass
};
// Asks again after kWorking.
struct AwaitRank {};
struct StopRank {};

struct RankFacts {
  std::string gpu;
  uint32_t cuda = 0;  // the driver's version, 13000 for 13.0
  uint32_t nccl = 0;  // 23007 for 2.30.7
  std::string ncclPath;
  NcclId id{};  // from rank 0
};

struct RankReport {
  enum class State : uint8_t {
    kDone,
    kWorking,
    kSilent,  // it should be working, but its process does not run
    kFailed,
    kWrongValue,
    kOverMemory,
    kUnable,  // the host lacks something that every run needs
  };

  State state = State::kDone;
  std::string detail;
  std::optional<RankFacts> facts;     // after StartRank
  Duration each{};                    // after TimeCollective, as is the next
  std::optional<TunerChoice> chosen;  // if the plugin's tuner was asked
};

struct StoreProfile {
  std::string text;  // empty to remove it
};
struct ProfileStored {
  std::string path;
  std::string replaced;  // what the file held
};

}  // namespace spark::cluster
