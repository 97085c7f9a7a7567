#include "settings/reading.h"

#include <algorithm>

#include "settings/profile.h"
#include "settings/table.h"
#include "settings/values.h"
#include "spark/edit_distance.h"
#include "spark/failure.h"
#include "spark/text.h"

namespace spark::inline settings {
namespace {

using Origin = SettingValue::Origin;

std::string excerpt(std::string_view text) {
  constexpr size_t kLongest = 100;
  return printable(text.substr(0, kLongest)) + (text.size() > kLongest ? "..." : "");
}

// A name that holds the typed one, as QPS_PER_HALF holds QPS, is nearer than any that is merely as short.
std::string nearestName(std::string_view unknown, const std::vector<Setting>& table) {
  const std::string typed = lowerCase(unknown.substr(kOurPrefix.size()));
  std::pair<size_t, std::string> nearest{SIZE_MAX, ""};
  for (const Setting& setting : table) {
    if (!setting.isOurs()) continue;
    const std::string real = lowerCase(setting.name.substr(kOurPrefix.size()));
    const size_t distance = real.find(typed) != real.npos ? 0 : editDistance(typed, real);
    nearest = std::min(nearest, {distance, setting.name});
  }
  return nearest.second;
}

std::vector<Warning> warnOfUnknownNames(const Environment& environment, const std::vector<Setting>& table) {
  std::vector<Warning> warnings;
  for (const std::string& entry : environment) {
    const std::string name = entry.substr(0, entry.find('='));
    if (!name.starts_with(kOurPrefix) || trimmed(valueIn(environment, name)).empty()) continue;
    if (std::any_of(table.begin(), table.end(), [&](const Setting& setting) { return setting.name == name; })) continue;
    const std::string shown = excerpt(name);
    warnings.emplace_back(Cause::kSettingUnknown, shown + " is not a setting and is ignored",
                          "unset it, or correct its name. The most similar setting is " + nearestName(shown, table));
  }
  return warnings;
}

// Empty if it was read.
std::string whyNotRead(const Setting& setting, const std::string& text, Settings& settings) {
  try {
    return setting.type.read(text, settings) ? "" : "is not allowed";
  } catch (const Failure& failure) {
    return failure.what();
  }
}

Origin readOne(const Setting& setting, const Environment& environment, const std::string& profileFile,
               Reading& reading) {
  const std::string raw = valueIn(environment, setting.name);
  if (trimmed(raw).empty()) return Origin::kDefault;
  // NCCL takes its own variables as they stand, and the two must not read one differently.
  const std::string text(setting.isOurs() ? trimmed(raw) : raw);
  const std::string why = whyNotRead(setting, text, reading.settings);
  if (why.empty()) return Origin::kEnvironment;

  const std::string assignment = setting.name + "=" + excerpt(text);
  if (setting.name == kProfileVariable && !profileFile.empty()) {
    reading.errors.emplace_back(Cause::kSettingInvalid, "the profile saved in " + printable(profileFile) + " " + why,
                                "delete that file, or run spark-net tune --save again");
  } else if (setting.isOurs()) {
    reading.errors.emplace_back(Cause::kSettingInvalid, assignment + " " + why,
                                "unset it, or use " + setting.type.allowed);
  } else {
    reading.ignored.emplace_back(Cause::kSettingIgnored, assignment + " is not allowed and is ignored",
                                 "unset it, or use " + setting.type.allowed);
  }
  return Origin::kRejected;
}

}  // namespace

Reading readSettings(Environment environment, const std::optional<SavedProfile>& saved) {
  if (saved) environment.insert(environment.begin(), kProfileVariable + ("=" + saved->text));
  const std::vector<Setting> table = settingsTable();
  Reading reading;
  reading.warnings = warnOfUnknownNames(environment, table);

  std::vector<Origin> origins(table.size());
  for (size_t row = table.size(); row-- > 0;)
    origins[row] = readOne(table[row], environment, saved ? saved->path : "", reading);

  for (size_t row = 0; row < table.size(); ++row) {
    const std::string value = table[row].type.show(reading.settings);
    const bool implied = origins[row] == Origin::kDefault && value != table[row].defaultValue();
    reading.values.push_back({table[row].name, value, implied ? Origin::kImplied : origins[row]});
  }
  return reading;
}

}  // namespace spark::inline settings
