// What `spark-net tune` found to be faster than the defaults, as one line. docs/dev/formats.md gives the format.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "settings/environment.h"
#include "settings/nccl_faults.h"
#include "spark/settings.h"
#include "spark/tuner_trial.h"

namespace spark::inline settings {

inline constexpr const char* kProfileVariable = "NCCL_SPARK_PROFILE";
inline constexpr int kProfileFormat = 1;
inline constexpr size_t kMaxProfileRules = 28;
inline constexpr size_t kMaxProfileBytes = 1000;  // nccl.conf holds no longer value

struct ProfileRule {
  nccl::Collective collective = nccl::Collective::kAllReduce;  // or kAllGather
  size_t aboveBytes = 0;
  size_t upToBytes = 0;
  TunerChoice choice;

  bool operator==(const ProfileRule&) const = default;
};

// Each is the default while it is 0 or false.
struct Adjustments {
  int channelCap = 0;
  size_t stripeThreshold = 0;
  bool smallOnOneHalf = false;
  bool strictOrdering = false;

  bool operator==(const Adjustments&) const = default;
};

struct Profile {
  size_t ranks = 0;  // one on each host
  nccl::Release nccl;
  bool inImage = false;  // that NCCL was a container image's
  std::string shape;     // of the cabling: pair, switch, ring or other
  std::string ports;     // those that were up on the first host, as "1x200G"
  Adjustments adjustments;
  std::vector<ProfileRule> rules;  // the first that covers a collective applies

  bool fits(size_t communicatorRanks, size_t nodes) const { return communicatorRanks == ranks && nodes == ranks; }
  const ProfileRule* ruleFor(nccl::Collective collective, size_t bytes) const;
  // Its rules for that need NCCL_COLLNET_ENABLE=1.
  bool usesCollNet() const;
  std::string text() const;
  // Its text ends in this, so messages can name it.
  uint32_t checksum() const;
  bool operator==(const Profile&) const = default;
};

// Takes a line however it was pasted or saved. Throws Failure, whose text completes "the profile ...".
Profile parseProfile(std::string_view text);

// What is left of it once the user's own variables have won.
Profile inForce(Profile profile, const Environment& environment, const Settings& settings);
// The settings of a process that has this profile in force. They hold for all its communicators.
Settings adjusted(Settings settings, const Adjustments& adjustments);

}  // namespace spark::inline settings
