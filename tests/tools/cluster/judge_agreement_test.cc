// Hosts whose releases, firmware or settings differ.
#include "tests/tools/cluster/judged.h"

namespace spark::cluster {
namespace {

TEST(ClusterAgreement, Releases) {
  Survey survey = Recorded::switched(3).survey();
  survey.hosts[1].examination.version = "0.2.0";
  EXPECT_EQ(only(survey, "version-mismatch").evidence, "spark-net is 0.1.0 on spark1, spark3; 0.2.0 on spark2");
}

TEST(ClusterAgreement, NcclFirmwareAndSettings) {
  const auto differ = [](const std::function<void(Examination&, bool)>& set) {
    std::vector<Examination> hosts{{.host = {.name = "a"}}, {.host = {.name = "b"}}};
    set(hosts[0], false);
    set(hosts[1], true);
    return causesOf(compareHosts(hosts));
  };
  EXPECT_EQ(differ([](Examination& host, bool other) {
              host.libraries = LibraryFacts{.nccl = {{"libnccl.so.2", other ? "2.30.7" : "2.29.3", true}}};
            }),
            Names{"nccl-mismatch"});
  EXPECT_EQ(differ([](Examination& host, bool other) {
              host.halfDetails = {{"x", other ? "28.45" : "28.43"}};
            }),
            Names{"firmware-mismatch"});
  const auto channels = [](const char* value) {
    return [=](Examination& host, bool other) {
      host.variables.emplace();
      if (other) host.variables->push_back({"NCCL_SPARK_CHANNELS", value});
    };
  };
  EXPECT_EQ(differ(channels("4")), Names{"settings-mismatch"});
  EXPECT_EQ(differ(channels("8")), Names{}) << "that is the default";
}

}  // namespace
}  // namespace spark::cluster
