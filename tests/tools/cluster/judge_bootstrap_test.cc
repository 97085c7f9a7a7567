// Addresses on which a job's ranks could not find each other.
#include "tests/tools/cluster/judged.h"

namespace spark::cluster {
namespace {

TEST(ClusterBootstrap, AnAddressOutOfReachIsAProblemUnlessALauncherWouldPickAnother) {
  Survey survey = Recorded::pair().survey();
  const auto blocked = [&](const char* variable, bool chosenByUser) {
    survey.bootstrapCalls = {
        {0, 1, {"it", variable, chosenByUser, "enP7s7", *Address::parse("192.0.2.2")}, "timed out"}};
    return only(survey, "bootstrap-blocked");
  };
  EXPECT_TRUE(
      says(blocked("NCCL_SOCKET_IFNAME", false).evidence, {"spark1 cannot connect to 192.0.2.2 on enP7s7 of spark2"}));
  EXPECT_TRUE(blocked("NCCL_SOCKET_IFNAME", false).serious());
  EXPECT_TRUE(blocked("VLLM_HOST_IP", true).serious());
  EXPECT_FALSE(blocked("VLLM_HOST_IP", false).serious());
}

}  // namespace
}  // namespace spark::cluster
