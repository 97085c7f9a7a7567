#include "settings/channel_plan.h"

#include <gtest/gtest.h>

#include "spark/text.h"

namespace spark::nccl {
namespace {

TEST(Channels, OnlyTheUsersMaximumReplacesTheCap) {
  struct Case {
    Environment environment;
    int wanted;
    std::string published;
    int effective;
  };
  for (const Case& each : std::vector<Case>{
           {{}, 8, "+8", 8},
           {{}, 0, "", 0},
           {{"NCCL_MAX_NCHANNELS="}, 8, "+8", 8},
           {{"NCCL_MAX_NCHANNELS=-2"}, 8, "+8", 8},
           {{"NCCL_MAX_CTAS=16", "NCCL_MIN_NCHANNELS=4"}, 8, "+8", 8},
           {{"NCCL_MAX_NCHANNELS=16"}, 8, "16", 16},
           {{"NCCL_MAX_NCHANNELS=16"}, 0, "16", 16},
           {{"NCCL_MAX_NCHANNELS=many"}, 8, "many", 1},
           {{"NCCL_MAX_NCHANNELS=100"}, 8, "100", 0},
           {{"NCCL_MAX_NRINGS=4"}, 8, "", 4},
           {{"NCCL_MAX_NRINGS=4", "NCCL_MAX_NCHANNELS=2"}, 8, "2", 2},
           {{"NCCL_MAX_CTAS=4"}, 8, "+8", 4},
           {{"NCCL_MAX_CTAS=4"}, 0, "", 4},
           {{"NCCL_MAX_CTAS=0", "NCCL_MIN_CTAS=-1"}, 8, "+8", 8},
           {{"NCCL_MAX_CTAS=4", "NCCL_MIN_CTAS=32"}, 8, "+8", 4},
           // A parent process left its cap behind.
           {{"NCCL_MAX_NCHANNELS=+8"}, 4, "+4", 4},
           {{"NCCL_MAX_NCHANNELS=+8"}, 0, "", 0},
           {{"NCCL_MAX_NCHANNELS=+8", "NCCL_MAX_NRINGS=12"}, 8, "", 12},
       }) {
    SCOPED_TRACE(join(each.environment, " ") + " wanting " + std::to_string(each.wanted));
    const ChannelPlan plan = planChannels(each.environment, each.wanted);
    EXPECT_EQ(plan.capValue, each.published);
    EXPECT_EQ(plan.effectiveCap, each.effective);
    EXPECT_FALSE(plan.overruled);
  }
}

TEST(Channels, MinimumAboveTheCapWinsAndItsCostIsGiven) {
  for (const std::string name : {"NCCL_MIN_NCHANNELS", "NCCL_MIN_NRINGS", "NCCL_MIN_CTAS"}) {
    const ChannelPlan plan = planChannels({name + "=32"}, 8);
    EXPECT_EQ(plan.capValue, "+8");
    EXPECT_EQ(plan.effectiveCap, 32);
    EXPECT_EQ(plan.overruled.value().warning().text(),
              name + "=32 overrides the cap of 8 channels; each communicator pins at least 588 MiB " +
                  "of memory instead of 147, and collectives send more messages. Fix: unset " + name);
  }
  EXPECT_FALSE(planChannels({"NCCL_MIN_NCHANNELS=32"}, 0).overruled);
}

TEST(Channels, CtaLimitsCombineAsInNccl) {
  EXPECT_EQ(planChannels({"NCCL_MIN_CTAS=32", "NCCL_MIN_NCHANNELS=16"}, 8).effectiveCap, 32);
  EXPECT_EQ(planChannels({"NCCL_MAX_CTAS=4", "NCCL_MIN_NCHANNELS=16"}, 8).effectiveCap, 16);
  const ChannelPlan plan = planChannels({"NCCL_MIN_CTAS=32", "NCCL_MAX_CTAS=16"}, 8);
  EXPECT_EQ(plan.effectiveCap, 16);
  EXPECT_EQ(plan.overruled.value().warning().text().find(
                "NCCL_MIN_CTAS=32 overrides the cap of 8 channels; each communicator pins at least 294 MiB"),
            0U);
}

}  // namespace
}  // namespace spark::nccl
