// The two halves of a port as one device, on a healthy pair.
#include "tests/lab/cases/lab_test.h"
#include "tests/lab/cases/traffic.h"

namespace spark::lab {
namespace {

class Merge : public LabTest {
 protected:
  void SetUp() override { build("SubnetPerHalf"); }

  static Sample run(const TrafficOptions& options) {
    Traffic traffic(lab(), options);
    traffic.go();
    const Sample sample = traffic.sample();
    traffic.finish();
    return sample;
  }
};

TEST_F(Merge, StripesOneConnectionOverBothHalves) {
  const Sample single = run({.environment = {{"NCCL_IB_HCA", deviceName(kPort0A)}}});
  const Sample merged = run({});
  EXPECT_GT(shareOf(kPort0A, single.sender.sent), 0.95);
  for (Nic half : {kPort0A, kPort0B}) EXPECT_NEAR(shareOf(half, merged.sender.sent), 0.5, 0.05);
  figureAtLeast("one half", single.mbps, 0.9 * kHalfMbps, "Mbit/s");
  figureAtLeast("merged against one half", merged.mbps / single.mbps, 1.9, "times");
}

TEST_F(Merge, CarriesSeveralConnectionsBothWaysWithTwoQpsPerHalf) {
  const Sample sample = run({.connections = 4, .bothWays = true, .environment = {{"NCCL_SPARK_QPS_PER_HALF", "2"}}});
  for (Nic half : {kPort0A, kPort0B}) {
    EXPECT_NEAR(shareOf(half, sample.sender.sent), 0.5, 0.1);
    EXPECT_NEAR(shareOf(half, sample.receiver.sent), 0.5, 0.1);
  }
}

}  // namespace
}  // namespace spark::lab
