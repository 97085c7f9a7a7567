#include "plugin/overrides.h"

#include "spark/collnet_limits.h"
#include "spark/text.h"

namespace spark::inline plugin {

Overrides planOverrides(const Environment& environment, const nccl::ChannelPlan& channels,
                        const nccl::ThreadPlan& threads, bool tooLate) {
  Overrides overrides{.channelCap = channels.effectiveCap, .threads = threads.threads};
  std::vector<std::string> costs, remedies;
  // True if the value is lost.
  const auto assign = [&](const std::string& name, const std::string& value, const char* cost) {
    if (value == valueIn(environment, name)) return false;
    overrides.assignments.emplace_back(name, value);
    if (!tooLate || value.empty()) return false;
    costs.emplace_back(cost);
    remedies.push_back(name + "=" + std::to_string(std::stoi(value)));
    return true;
  };
  if (assign(nccl::kCapVariable, channels.capValue, "the channel cap is lost, and each further channel pins 18 MiB"))
    overrides.channelCap = nccl::planChannels(environment, 0).effectiveCap;
  if (assign(nccl::kThreadsVariable, threads.value,
             "the kernels of NCCL's Simple protocol run with half of their threads"))
    overrides.threads = 0;
  if (!costs.empty())
    overrides.warning = Warning(Cause::kLoadedTooLate,
                                "this process made its first NCCL communicator on another network, before the plugin "
                                "could set NCCL's variables: " +
                                    join(costs, "; "),
                                "set " + join(remedies, " and ") + " on every host");
  return overrides;
}

Assignments collNetOverrides(const Environment& environment, bool collNet) {
  // Where only some ranks have CollNet turned on, rank 0 would fail alone. With this, all use the ring.
  Assignments assignments{{"NCCL_IGNORE_COLLNET_MISMATCH", "1"}};
  // NCCL would pin 64 MiB for it in a pair too.
  if (collNet) assignments.emplace_back("NCCL_COLLNET_NODE_THRESHOLD", std::to_string(kLeastCollNetRanks));
  std::erase_if(assignments, [&](const auto& entry) { return !valueIn(environment, entry.first).empty(); });
  return assignments;
}

}  // namespace spark::inline plugin
