#include "plugin/channels.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "settings/values.h"
#include "spark/nccl_abi.h"
#include "spark/text.h"

namespace spark {
namespace {

// Our cap is written as +8. NCCL reads the same number, and a child process that inherits it can tell it from one that
// the user set.
constexpr char kOurMark = '+';
// A ring has a sending and a receiving end on each channel, and each pins a buffer for all three protocols.
constexpr int kPinnedKibPerChannel = 2 * (512 + 4800 + 4096);

struct Limit {
  const char* variable;
  int channels;
};

std::optional<Limit> readLimit(const char* variable, const std::string& text) {
  constexpr int64_t kNcclUnset = -2;
  const int64_t value = parseNcclInteger(text).value_or(0);  // NCCL reads a word as 0
  if (text.empty() || value == kNcclUnset) return std::nullopt;
  return Limit{variable, static_cast<int>(std::clamp<int64_t>(value, 1, nccl::kMaxChannels))};
}

// Each limit has an older name, which gives way to the newer.
std::optional<Limit> readLimit(const Environment& environment, const char* variable, const std::string& text,
                               const char* olderVariable) {
  const std::optional<Limit> limit = readLimit(variable, text);
  return limit ? limit : readLimit(olderVariable, valueIn(environment, olderVariable));
}

std::string adviceAgainst(const Limit& minimum, int cap) {
  const auto pinnedMib = [](int channels) { return channels * kPinnedKibPerChannel / 1024; };
  return format(
      "%s=%d overrules the cap of %d channels: each communicator pins at least %d MiB instead of %d, and "
      "collectives make more sends; delete %s",
      minimum.variable, minimum.channels, cap, pinnedMib(minimum.channels), pinnedMib(cap), minimum.variable);
}

// Other threads may be reading any environment that was ever published, so none is freed.
struct PublishedEnvironment {
  std::string assignment;
  std::vector<char*> entries;
  PublishedEnvironment* previous = nullptr;
};

}  // namespace

ChannelPlan planChannels(const Environment& environment, int wantedCap) {
  ChannelPlan plan;
  const std::string found = valueIn(environment, kCapVariable);
  if (!found.starts_with(kOurMark)) plan.capValue = found;

  const std::optional<Limit> maximum = readLimit(environment, kCapVariable, plan.capValue, "NCCL_MAX_NRINGS");
  if (!maximum && wantedCap != 0) plan.capValue = kOurMark + std::to_string(wantedCap);
  const int cap = maximum ? maximum->channels : wantedCap;
  if (cap == 0 || cap == nccl::kMaxChannels) return plan;

  const std::optional<Limit> minimum =
      readLimit(environment, "NCCL_MIN_NCHANNELS", valueIn(environment, "NCCL_MIN_NCHANNELS"), "NCCL_MIN_NRINGS");
  const bool overruled = minimum && minimum->channels > cap;
  plan.effectiveCap = static_cast<uint16_t>(overruled ? minimum->channels : cap);
  if (overruled) plan.advice = adviceAgainst(*minimum, cap);
  return plan;
}

void publishVariable(const std::string& name, const std::string& value) {
  static std::atomic<PublishedEnvironment*> newest = nullptr;
  const std::string prefix = name + "=";
  auto* copy = new PublishedEnvironment{prefix + value};
  copy->previous = newest.exchange(copy);

  for (char** entry = environ; entry && *entry; ++entry)
    if (!std::string_view(*entry).starts_with(prefix)) copy->entries.push_back(*entry);
  if (!value.empty()) copy->entries.push_back(copy->assignment.data());
  copy->entries.push_back(nullptr);
  // Release: the entries above are written before a getenv in another thread can follow the pointer to them.
  __atomic_store_n(&environ, copy->entries.data(), __ATOMIC_RELEASE);
}

}  // namespace spark
