#include "topology/cause.h"

#include <algorithm>
#include <array>

namespace spark::inline topology {

std::span<const CauseFacts> allCauses() {
  using enum Cause;
  using enum Severity;
  static constexpr auto kTable = std::to_array<CauseFacts>({
      {kHostUnreachable, "host-unreachable", kProblem, "ssh"},
      {kSshNeedsPassword, "ssh-needs-password", kProblem, "ssh"},
      {kSshHostKey, "ssh-host-key", kProblem, "ssh"},
      {kCommandMissing, "command-missing", kProblem, "ssh"},
      {kLoginNoise, "login-noise", kProblem, "ssh"},
      {kAgentFailed, "agent-failed", kProblem, "ssh"},
      {kNoLibibverbs, "no-libibverbs", kProblem, "devices"},
      {kNoProvider, "no-provider", kProblem, "devices"},
      {kNoCable, "no-cable", kProblem, "devices"},
      {kNicWithoutDriver, "nic-without-driver", kProblem, "devices"},
      {kNoDeviceFiles, "no-device-files", kProblem, "devices"},
      {kDeviceUnusable, "device-unusable", kProblem, "devices"},
      {kPortsDown, "ports-down", kProblem, "devices"},
      {kNoSubnetManager, "no-subnet-manager", kProblem, "devices"},
      {kHalvesBonded, "halves-bonded", kProblem, "bonds"},
      {kHalfDown, "half-down", kProblem, "halves"},
      {kHcaListWrong, "hca-list-wrong", kProblem, "halves"},
      {kHcaListOmitsHalf, "hca-list-omits-half", kProblem, "halves"},
      {kPortsSettingWrong, "ports-setting-wrong", kProblem, "halves"},
      {kPcieNarrow, "pcie-narrow", kProblem, "PCIe"},
      {kPortSlow, "port-slow", kAdvice, "speed"},
      {kMtuSmall, "mtu-small", kAdvice, "MTU"},
      {kInterfacesHidden, "interfaces-hidden", kProblem, "addresses"},
      {kHalfWithoutAddress, "half-without-address", kProblem, "addresses"},
      {kGidIndexWrong, "gid-index-wrong", kProblem, "addresses"},
      {kManagementSharesSubnet, "management-shares-subnet", kAdvice, "addresses"},
      {kArpFlux, "arp-flux", kAdvice, "ARP"},
      {kPacketLoss, "packet-loss", kProblem, "counters"},
      {kCongestion, "congestion", kProblem, "counters"},
      {kPacketLossSinceBoot, "packet-loss-since-boot", kAdvice, "counters"},
      {kCongestionSinceBoot, "congestion-since-boot", kAdvice, "counters"},
      {kLinkFlaps, "link-flaps", kAdvice, "counters"},
      {kPluginBypassed, "plugin-bypassed", kProblem, "plugin"},
      {kPluginNotSelected, "plugin-not-selected", kProblem, "plugin"},
      {kPluginNotFound, "plugin-not-found", kProblem, "plugin"},
      {kPluginUnloadable, "plugin-unloadable", kProblem, "plugin"},
      {kTunerDisplaced, "tuner-displaced", kProblem, "plugin"},
      {kNcclConfMisread, "nccl-conf-misread", kProblem, "settings"},
      {kSettingInvalid, "setting-invalid", kProblem, "settings"},
      {kSettingUnknown, "setting-unknown", kAdvice, "settings"},
      {kSettingIgnored, "setting-ignored", kAdvice, "settings"},
      {kRdmaDisabled, "rdma-disabled", kProblem, "settings"},
      {kChannelsRaised, "channels-raised", kProblem, "settings"},
      {kSocketInterfaceAbsent, "socket-interface-absent", kProblem, "bootstrap"},
      {kBootstrapOnLoopback, "bootstrap-on-loopback", kProblem, "bootstrap"},
      {kBootstrapBlocked, "bootstrap-blocked", kProblem, "bootstrap"},
      {kNcclReleaseFaulty, "nccl-release-faulty", kProblem, "NCCL release"},
      {kProfileStale, "profile-stale", kAdvice, "profile"},
      {kMemlockLow, "memlock-low", kProblem, "memlock"},
      {kCmaMiscounted, "cma-miscounted", kProblem, "kernel memory"},
      {kBoundToSlowCores, "bound-to-slow-cores", kProblem, "CPU binding"},
      {kBoundToFarNode, "bound-to-far-node", kProblem, "CPU binding"},
      {kCpuLatencyDenied, "cpu-latency-denied", kAdvice, "CPU idle states"},
      {kVersionMismatch, "version-mismatch", kProblem, "same releases"},
      {kNcclMismatch, "nccl-mismatch", kProblem, "same releases"},
      {kFirmwareMismatch, "firmware-mismatch", kAdvice, "same releases"},
      {kSettingsMismatch, "settings-mismatch", kProblem, "same settings"},
      {kProbesUnfinished, "probes-unfinished", kProblem, "cabling"},
      {kControlLinkBlocked, "control-link-blocked", kProblem, "cabling"},
      {kCablesCrossed, "cables-crossed", kProblem, "cabling"},
      {kNoPath, "no-path", kProblem, "cabling"},
      {kPortSilent, "port-silent", kProblem, "cabling"},
      {kRingOpen, "ring-open", kAdvice, "cabling"},
      {kRingDiagonal, "ring-diagonal", kAdvice, "cabling"},
      {kRankOrder, "rank-order", kAdvice, "cabling"},
      {kNoDirectPath, "no-direct-path", kProblem, "cabling"},
      {kTcpInUse, "tcp-in-use", kProblem, "cabling"},
      {kHalfUnreachable, "half-unreachable", kProblem, "both halves"},
      {kMtuMismatch, "mtu-mismatch", kProblem, "same MTU"},
      {kJumboFramesDropped, "jumbo-frames-dropped", kProblem, "full packets"},
      {kLossyPath, "lossy-path", kProblem, "packet loss"},
      {kTransferFailed, "transfer-failed", kProblem, "packet loss"},
      {kCongestedPath, "congested-path", kProblem, "measured speed"},
      {kSlowHalf, "slow-half", kProblem, "measured speed"},
      {kSlowTogether, "slow-together", kProblem, "measured speed"},
      {kSlowBothWays, "slow-both-ways", kProblem, "measured speed"},
  });
  static_assert(std::ranges::is_sorted(kTable, {}, &CauseFacts::cause) &&
                kTable.size() == static_cast<size_t>(kSlowBothWays) + 1);
  return kTable;
}

}  // namespace spark::inline topology
