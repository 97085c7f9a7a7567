// Turns an environment into settings, and says what was wrong with it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "settings/environment.h"
#include "settings/saved_profile.h"
#include "spark/settings.h"
#include "spark/warning.h"

namespace spark::inline settings {

struct SettingValue {
  enum class Origin : uint8_t {
    kDefault,
    kEnvironment,
    kImplied,   // by another variable
    kRejected,  // the environment's value was bad and is not in force
  };

  std::string name;
  std::string value;  // the one in force; empty if none
  Origin origin = Origin::kDefault;
};

// Each warning is printable.
struct Reading {
  Settings settings;
  std::vector<SettingValue> values;  // in the order of the table
  std::vector<Warning> errors;       // bad NCCL_SPARK_* values: the job must not run
  std::vector<Warning> warnings;     // unknown NCCL_SPARK_* names
  std::vector<Warning> ignored;      // bad values of NCCL's own variables
};

Reading readSettings(Environment environment, const std::optional<SavedProfile>& saved = std::nullopt);

}  // namespace spark::inline settings
