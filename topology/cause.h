// Every kind of thing that the plugin or the command can find wrong.
#pragma once

#include <cstdint>
#include <span>

namespace spark::inline topology {

// A problem ends the job, costs a tenth of its speed or more, or overrules the user. The plugin prints it on stderr,
// and `doctor` fails for it.
enum class Severity : uint8_t { kAdvice, kProblem };

constexpr Severity problemIf(bool holds) { return holds ? Severity::kProblem : Severity::kAdvice; }

// In the order in which they must be fixed.
enum class Cause : uint8_t {
  kHostUnreachable,
  kSshNeedsPassword,
  kSshHostKey,
  kCommandMissing,
  kLoginNoise,
  kAgentFailed,
  kNoLibibverbs,
  kNoProvider,
  kNoCable,
  kNicWithoutDriver,
  kNoDeviceFiles,
  kDeviceUnusable,
  kPortsDown,
  kNoSubnetManager,
  kHalvesBonded,
  kHalfDown,
  kHcaListWrong,
  kHcaListOmitsHalf,
  kPortsSettingWrong,
  kPcieNarrow,
  kPortSlow,
  kMtuSmall,
  kInterfacesHidden,
  kHalfWithoutAddress,
  kGidIndexWrong,
  kManagementSharesSubnet,
  kArpFlux,
  kPacketLoss,
  kCongestion,
  kPacketLossSinceBoot,
  kCongestionSinceBoot,
  kLinkFlaps,
  kPluginBypassed,
  kPluginNotSelected,
  kPluginNotFound,
  kPluginUnloadable,
  kTunerDisplaced,
  kNcclConfMisread,
  kSettingInvalid,
  kSettingUnknown,
  kSettingIgnored,
  kRdmaDisabled,
  kChannelsRaised,
  kSocketInterfaceAbsent,
  kBootstrapOnLoopback,
  kBootstrapBlocked,
  kNcclReleaseFaulty,
  kProfileStale,
  kMemlockLow,
  kCmaMiscounted,
  kBoundToSlowCores,
  kBoundToFarNode,
  kCpuLatencyDenied,
  kVersionMismatch,
  kNcclMismatch,
  kFirmwareMismatch,
  kSettingsMismatch,
  kProbesUnfinished,
  kControlLinkBlocked,
  kCablesCrossed,
  kNoPath,
  kPortSilent,
  kRingOpen,
  kRingDiagonal,
  kRankOrder,
  kNoDirectPath,
  kTcpInUse,
  kHalfUnreachable,
  kMtuMismatch,
  kJumboFramesDropped,
  kLossyPath,
  kTransferFailed,
  kCongestedPath,
  kSlowHalf,
  kSlowTogether,
  kSlowBothWays,
};

struct CauseFacts {
  Cause cause;
  const char* id;     // scripts rely on it, so it never changes
  Severity severity;  // unless the finding says otherwise
  const char* check;
};

std::span<const CauseFacts> allCauses();
inline const CauseFacts& factsOf(Cause cause) { return allCauses()[static_cast<size_t>(cause)]; }

}  // namespace spark::inline topology
