// Real NCCL in the containers of a real Docker engine, started as docs/command.md and examples/container say.
#include <cstdio>
#include <filesystem>
#include <optional>
#include <set>

#include "tests/lab/cases/nccl_ranks.h"
#include "tests/lab/rig/docker.h"

namespace spark::lab {
namespace {

// The name in the example's Dockerfile. The image is the lab's own, and a guest can reach no registry.
const std::string kBaseImage = "nvcr.io/nvidia/pytorch:25.10-py3";

class Containers : public NcclRanks {
 protected:
  void SetUp() override {
    NcclRanks::SetUp();
    if (IsSkipped() || HasFailure()) return;
    build("SubnetPerHalf");
    docker_.emplace(lab(), kBaseImage, Environment{{"NCCL_NET_PLUGIN", "spcx"}});
  }

  void TearDown() override {
    docker_.reset();
    NcclRanks::TearDown();
  }

  // `flags` is text for the guest's shell.
  void startIn(const std::string& image, const std::string& flags, const std::vector<std::string>& arguments) {
    image_ = image;
    flags_ = flags;
    start(arguments);
  }

  std::string launcher(Environment environment, const std::vector<std::string>& words) const override {
    std::vector<std::string> rest{"sh", "-ec", "exec docker run --rm " + flags_ + " --network host --ipc host \"$@\"",
                                  "sh"};
    // The rank finds its files by their paths on the host. The loader looks in none of these folders.
    for (const std::string& folder : std::set<std::string>{LAB_CHECKOUT, LAB_BUILD, cacheFolder()})
      rest.insert(rest.end(), {"--volume", folder + ":" + folder + ":ro"});
    for (const auto& [name, value] : environment) rest.insert(rest.end(), {"-e", name + "=" + value});
    rest.push_back(image_);
    rest.insert(rest.end(), words.begin(), words.end());
    return Docker::withClient(shellCommand({}, rest));
  }

  void expectThePluginOnBothHalves() const {
    expectPass();
    for (const Job& rank : ranks()) EXPECT_TRUE(mentions(rank.transcript().output, "communicator net=spark "));
    expectEvenHalves();
    EXPECT_EQ(alerts(), "");
  }

 private:
  static std::string cacheFolder() { return std::filesystem::path(installed("")).parent_path().parent_path(); }

  std::optional<Docker> docker_;
  std::string image_, flags_;
};

const std::vector<std::string> kCollectives{"create", "all-reduce=8,64K,4M", "send-receive=8,1M", "destroy"};

// One case, since starting the engines is much of the cost.
TEST_F(Containers, UseThePluginWithDockerArgsAndNotWithout) {
  const auto docker = [](const std::string& words) { return guest(0).start(Docker::withClient("docker " + words)); };
  EXPECT_TRUE(mentions(docker("image inspect " + kBaseImage).succeed(), "NCCL_NET_PLUGIN=spcx"));
  startIn(kBaseImage, "", {"create"});
  for (const Job& rank : ranks())
    EXPECT_TRUE(mentions(rank.wait(kJobPatience).output, "NCCL fell back to its Socket transport"));

  const std::string dockerArgs = "$(" + shellCommand({}, {SPARK_NET_COMMAND, "docker-args"}) + ")";
  startIn(kBaseImage, dockerArgs, kCollectives);
  expectThePluginOnBothHalves();

  const Transcript doctor =
      docker("run --rm " + dockerArgs + " --network host " + kBaseImage + " spark-net doctor").wait();
  EXPECT_EQ(doctor.status, 0) << doctor.text();
  if (full()) std::printf("%s\n", doctor.output.c_str());
}

TEST_F(Containers, UseThePluginOfTheExamplesDockerfile) {
  const std::string example = LAB_CHECKOUT "/examples/container";
  const std::string context =
      shellCommand({}, {"tar", "-ch", "-C", example, "Dockerfile", "-C",
                        std::filesystem::path(LAB_PLUGIN).parent_path(), "libnccl-net-spark.so"});
  std::vector<Job> builds;
  for (const int node : {0, 1})
    builds.push_back(guest(node).start(Docker::withClient("(" + context + ") | docker build -t pytorch-spark -")));
  for (const Job& job : builds) job.succeed();

  startIn("pytorch-spark", "--device /dev/infiniband --device /dev/cpu_dma_latency --ulimit memlock=-1", kCollectives);
  expectThePluginOnBothHalves();
}

}  // namespace
}  // namespace spark::lab
