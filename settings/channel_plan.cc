#include "settings/channel_plan.h"

#include <algorithm>

#include "settings/values.h"
#include "spark/nccl_abi.h"
#include "spark/text.h"

namespace spark::nccl {
namespace {

struct Limit {
  const char* variable;
  int channels;
};

std::optional<Limit> readLimit(const char* variable, const std::string& text) {
  constexpr int64_t kNcclUnset = -2;
  const int64_t value = parseNcclInteger(text).value_or(0);  // NCCL reads a word as 0
  if (text.empty() || value == kNcclUnset) return std::nullopt;
  return Limit{variable, static_cast<int>(std::clamp<int64_t>(value, 1, kMaxChannels))};
}

// Each limit has an older name, which gives way to the newer.
std::optional<Limit> readLimit(const Environment& environment, const char* variable, const std::string& text,
                               const char* olderVariable) {
  const std::optional<Limit> limit = readLimit(variable, text);
  return limit ? limit : readLimit(olderVariable, valueIn(environment, olderVariable));
}

// NCCL ignores a count of CTAs below 1.
std::optional<Limit> readCtaLimit(const Environment& environment, const char* variable) {
  const std::string text = valueIn(environment, variable);
  return parseNcclInteger(text).value_or(0) > 0 ? readLimit(variable, text) : std::nullopt;
}

std::optional<Limit> readMinimum(const Environment& environment) {
  return readLimit(environment, "NCCL_MIN_NCHANNELS", valueIn(environment, "NCCL_MIN_NCHANNELS"), "NCCL_MIN_NRINGS");
}

Overruling overrulingBy(const Limit& minimum, int channelsUsed, int cap) {
  const auto pinnedMib = [](int channels) { return channels * kPinnedKibPerChannel / 1024; };
  return {minimum.variable, format("%s=%d overrides the cap of %d channels", minimum.variable, minimum.channels, cap),
          format("each communicator pins at least %d MiB of memory instead of %d, and collectives send more messages",
                 pinnedMib(channelsUsed), pinnedMib(cap))};
}

}  // namespace

ChannelPlan planChannels(const Environment& environment, int wantedCap) {
  ChannelPlan plan{.capValue = usersValueIn(environment, kCapVariable)};
  const std::optional<Limit> maximum = readLimit(environment, kCapVariable, plan.capValue, "NCCL_MAX_NRINGS");
  if (!maximum && wantedCap != 0) plan.capValue = markedAsOurs(wantedCap);
  const std::optional<Limit> maximumCtas = readCtaLimit(environment, "NCCL_MAX_CTAS");
  const int mostCtas = maximumCtas ? maximumCtas->channels : kMaxChannels;
  const int channelCap = maximum ? maximum->channels : wantedCap;
  const int cap = channelCap == 0 ? mostCtas : std::min(channelCap, mostCtas);
  if (cap == kMaxChannels) return plan;

  // NCCL applies the lower maximum, and then the higher minimum. Only the minimum of CTAs is bounded by its maximum.
  plan.effectiveCap = static_cast<uint16_t>(cap);
  const auto raiseTo = [&](const std::optional<Limit>& minimum, int bound) {
    if (!minimum || std::min(minimum->channels, bound) <= plan.effectiveCap) return;
    plan.effectiveCap = static_cast<uint16_t>(std::min(minimum->channels, bound));
    plan.overruled = overrulingBy(*minimum, plan.effectiveCap, cap);
  };
  raiseTo(readMinimum(environment), kMaxChannels);
  raiseTo(readCtaLimit(environment, "NCCL_MIN_CTAS"), mostCtas);
  return plan;
}

int usersLeastChannels(const Environment& environment) {
  int least = 1;
  for (const std::optional<Limit>& minimum : {readMinimum(environment), readCtaLimit(environment, "NCCL_MIN_CTAS")})
    if (minimum) least = std::max(least, minimum->channels);
  return least;
}

}  // namespace spark::nccl
