// The whole of `spark-net tune`, with NCCL's real kernels, over the drop-in fabric and a stand-in for ssh. The times
// are those of the interpreter, so none is judged.
#include <unistd.h>

#include <dlfcn.h>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <thread>

#include "settings/profile.h"
#include "tests/nccl/cases/job.h"
#include "tests/support/temporary_folder.h"

namespace spark::standin {
namespace {

bool soon(const std::function<bool()>& holds) {
  for (const Time deadline = SteadyClock().now() + 60s; !holds(); std::this_thread::sleep_for(20ms))
    if (SteadyClock().now() > deadline) return false;
  return true;
}

class Tune : public NcclTest {
 protected:
  using Words = std::vector<std::string>;

  // The ranks share this machine's memory, and other tests may be running NCCL.
  Words usual(Words words, const char* budget = "1") const {
    words.insert(words.end(), {"--nccl", folder() + "/lib/libnccl.so.2", "--memory", "64G", "--force", "--budget",
                               budget, "--min-size", "10K", "--max-size", "10K"});
    return words;
  }

  support::Launch launch(Variables variables = {}) const {
    variables.insert({{"PATH", std::string(STAND_IN_PATH ":") + std::getenv("PATH")},
                      {"LD_LIBRARY_PATH", BUILD_FOLDER "/fabric:" BUILD_FOLDER "/tests/nccl"},
                      {"LD_PRELOAD", BUILD_FOLDER "/tests/nccl/libcuda.so.1"},
                      {"XDG_CONFIG_HOME", config_.path()},
                      {"NCCL_SOCKET_IFNAME", "lo"},
                      {"NCCL_HOSTID", "node0"},
                      {"NCCL_IB_MERGE_NICS", "0"},  // NCCL finds no way to a fused device in the rig's topology
                      {"NCCL_CONF_FILE", "/dev/null"},
                      {"SPARK_FABRIC_DIR", fabric_.path()},
                      {"SPARK_FABRIC_NODE", "0"},
                      {"SPARK_FABRIC_NODES", "2"}});
    return {.variables = variables, .withheld = {"NCCL_", "SPARK_FABRIC_"}};
  }

  static Words command(Words words) {
    words.insert(words.begin(), {BUILD_FOLDER "/spark-net", "tune", "--ssh", "stand-in-ssh"});
    return words;
  }

  support::Ending tune(const Words& words, const Variables& variables = {}, std::chrono::seconds limit = 350s) const {
    return support::Subprocess(command(words), launch(variables)).wait(limit);
  }

  // Progress may come before it.
  static void expectOneMessage(const support::Ending& ending, const Words& parts, int status = 1) {
    EXPECT_EQ(ending.status, status) << ending.errors;
    EXPECT_EQ(ending.output, "");
    const std::string message = ending.errors.substr(std::min(ending.errors.find("spark-net: "), ending.errors.size()));
    EXPECT_EQ(std::ranges::count(message, '\n'), 1) << ending.errors;
    for (const std::string& part : parts) EXPECT_PRED2(contains, message, part);
  }

  // The agents and ranks of this test that run, or only those with that word in their command and that variable.
  std::vector<pid_t> processes(const std::string& word = "spark-net", const std::string& variable = "") const {
    std::vector<pid_t> found;
    for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
      const auto holds = [&](const char* file, const std::string& part) {
        std::string text;
        std::getline(std::ifstream(entry.path() / file), text, '\1');
        return contains(text, part);
      };
      if (holds("environ", fabric_.path()) && holds("environ", variable) && holds("cmdline", word))
        found.push_back(std::atoi(entry.path().filename().c_str()));
    }
    return found;
  }

  nlohmann::json expectFullResult(const support::Ending& ending) const {
    EXPECT_EQ(ending.status, 0) << ending.errors;
    const auto result = nlohmann::json::parse(ending.output);
    EXPECT_EQ(result["times"].size(), 4U);
    for (const nlohmann::json& cell : result["times"]) {
      for (const char* time : {"plugin_us", "stock_best_us", "stock_installed_us"}) EXPECT_GT(cell[time], 0) << time;
    }
    EXPECT_EQ(result["trouble"], nlohmann::json::array());
    EXPECT_TRUE(soon([&] { return processes().empty(); }));
    return result;
  }

  // `variables`, and those that make NCCL log each rank's network and kernels.
  Variables logged(Variables variables) const {
    variables.insert(
        {{"NCCL_DEBUG", "INFO"}, {"NCCL_DEBUG_SUBSYS", "INIT,TUNING"}, {"NCCL_DEBUG_FILE", logs_.path() + "/%p"}});
    return variables;
  }

  int logsWith(const Words& parts) const {
    int count = 0;
    for (const auto& file : std::filesystem::directory_iterator(logs_.path())) {
      const std::string log = logs_.read(file.path().filename());
      count += std::ranges::all_of(parts, [&](const std::string& part) { return contains(log, part); }) ? 1 : 0;
    }
    return count;
  }

  const support::TemporaryFolder logs_;
  const support::TemporaryFolder fabric_;
  const support::TemporaryFolder config_;
};

TEST_F(Tune, OnTwoRanksInAnImageSavesAProfileThatAJobThenObeys) {
  const std::string plot = config_.path() + "/plot.svg";
  const nlohmann::json result = expectFullResult(
      tune(usual({"node1", "--image", "present:1", "--save", "--json", "--report", "--plot", plot}, "20"),
           logged({{"NCCL_NET_PLUGIN", "spark"}, {"NCCL_NET", "spark"}})));
  EXPECT_GE(logsWith({"Using network IB"}), 2);
  EXPECT_EQ(logsWith({"Using network IB", "spark-net "}), 0) << "a stock run has nothing of the plugin";
  EXPECT_PRED2(contains, fabric_.read("docker.log"), "--gpus all --network host --ipc host --mount");
  EXPECT_PRED2(contains, config_.read("plot.svg"), "</svg>");
  EXPECT_PRED2(contains, result["report"], "host1 port 0  ======  host2 port 0");
  const std::string text = result["profile"];
  EXPECT_TRUE(text.starts_with("spark1/ranks2/nccl2.32.3/image/pair.1x200G/")) << text;
  EXPECT_EQ(config_.read("spark-net/profile"), text + "\n");

  // What wins on the interpreter varies, so a rule is added that is sure to differ from the defaults.
  Profile profile = parseProfile(text);
  profile.rules.push_back({nccl::Collective::kAllReduce, 32 << 10, 64 << 10, {nccl::kRing, nccl::kSimple, 1}});
  EXPECT_PRED2(contains, tune({"node1", "--save", "--profile", profile.text()}).output, "which held " + text);
  const Job job{2, "create all-reduce=10K,64K destroy", {{"XDG_CONFIG_HOME", config_.path()}}};
  const ProfileRule* measured = profile.ruleFor(nccl::Collective::kAllReduce, 10 << 10);
  const bool simple = measured != nullptr && measured->choice.protocol == nccl::kSimple;
  for (const RankOutcome& rank : runHealthy(job))
    EXPECT_EQ(rank.values("all-reduce", "kernel"), (Words{simple ? "ring/Simple" : "ring/LL", "ring/Simple"}));
  EXPECT_PRED2(contains, support::Subprocess({BUILD_FOLDER "/spark-net", "docker-args"}, launch()).wait().output,
               "-e NCCL_SPARK_PROFILE=" + profile.text() + "\n");

  EXPECT_PRED2(contains, tune({"node1", "--save", "--profile", "none"}).output, "Removed");
  EXPECT_EQ(runHealthy(job)[0].values("all-reduce", "kernel"), Words(2, "ring/LL"));
}

// The budget is far more than the search needs, so that a slow machine leaves nothing out.
TEST_F(Tune, OnFourRanksTriesEveryAlternative) {
  const nlohmann::json result =
      expectFullResult(tune(usual({"node1", "node2", "node3", "--json", "--timeout", "120"}, "900"),
                            logged({{"SPARK_FABRIC_NODES", "4"}}), 1000s));
  EXPECT_GE(logsWith({"10240 Bytes -> Algo RING proto LL ", "10240 Bytes -> Algo RING proto SIMPLE "}), 1)
      << "a trial changes the kernel that NCCL runs";
  EXPECT_GE(logsWith({"10240 Bytes -> Algo COLLNET_CHAIN"}), 1);
  EXPECT_PRED2(contains, result["profile"], "/ranks4/nccl2.32.3/switch.1x200G/");
  for (size_t setting = 0; setting < 6; setting++)
    EXPECT_GT(result["alternatives"].at(setting)["ratio"], 0) << result["alternatives"];
}

// Its largest run in place, and an all-gather's parts are not whole numbers of KiB.
TEST_F(Tune, ChecksTheLargestSizeOnThreeRanks) {
  const support::Ending ending = tune({"node1", "node2", "--nccl", folder() + "/lib/libnccl.so.2", "--memory", "64G",
                                       "--force", "--budget", "1", "--min-size", "256M", "--timeout", "200"},
                                      {{"SPARK_FABRIC_NODES", "3"}, {"SPARK_FABRIC_LAYOUT", "triangle"}});
  EXPECT_EQ(ending.status, 0) << ending.errors;
  EXPECT_PRED2(contains, ending.output, "  256 MiB");
}

TEST_F(Tune, SaysWhatAHostLacks) {
  expectOneMessage(tune(usual({"node1"}), {{"STANDIN_NO_GPU", "1"}}), {"no GPU can be used", "nvidia-smi"});
  expectOneMessage(tune({"node1", "--force", "--nccl", "/nowhere/libnccl.so.2"}),
                   {"NCCL cannot be loaded (/nowhere/libnccl.so.2", "--image"});
  expectOneMessage(tune(usual({"node1", "--image", "absent"})),
                   {"Docker did not start the image", "No such image: absent"});
  expectOneMessage(tune(usual({"node1", "--image", "ancient"})), {"the image is too old", "glibc 2.35"});
  expectOneMessage(tune(usual({"unreachable"})), {"ssh cannot reach unreachable"});

  const support::TemporaryFolder noDocker;
  std::filesystem::create_symlink(STAND_IN_SSH, noDocker.path() + "/stand-in-ssh");
  std::filesystem::create_symlink("/bin/sh", noDocker.path() + "/sh");
  expectOneMessage(tune(usual({"node1", "--image", "present:1"}), {{"PATH", noDocker.path()}}),
                   {"cannot run docker", "Install Docker"});
}

TEST_F(Tune, SaysThatAHostHasNoCudaDriver) {
  if (dlopen("libcuda.so.1", RTLD_LAZY) != nullptr) GTEST_SKIP() << "this machine has one";
  expectOneMessage(tune(usual({"node1"}), {{"LD_PRELOAD", ""}, {"LD_LIBRARY_PATH", BUILD_FOLDER "/fabric"}}),
                   {"there is no CUDA driver", "spark-net bench"});
}

// A login by ssh has neither the caller's variables nor its Python environment.
TEST_F(Tune, UsesTheCallersNcclOnEveryHostAndNamesNoHostBesideAReport) {
  const support::Ending ending =
      tune({"node1", "--memory", "64G", "--force", "--budget", "1", "--max-size", "4K", "--report", "--save"},
           {{"VLLM_NCCL_SO_PATH", folder() + "/lib/libnccl.so.2"}});
  EXPECT_EQ(ending.status, 0) << ending.errors;
  EXPECT_TRUE(ending.errors.ends_with("The profile is saved on 2 hosts.\n")) << ending.errors;
  EXPECT_FALSE(contains(ending.output, "node1")) << ending.output;
}

TEST_F(Tune, RefusesBadOptionsBeforeItLogsIn) {
  for (const auto& [words, part] :
       std::vector<std::pair<Words, std::string>>{{{"--max-size", "1G"}, "--max-size is"},
                                                  {{"--min-size", "5K", "--max-size", "6K"}, "no size"},
                                                  {{"--budget", "0"}, "--budget is 0"},
                                                  {{"--image=--privileged"}, "is not an image"},
                                                  {{"--plot", "/nowhere/a.svg"}, "cannot write"},
                                                  {{"--profile", "none"}, "needs --save"},
                                                  {{"--save", "--profile", "spark1/ranks2"}, "is damaged"}}) {
    Words all = words;
    all.emplace_back("unreachable");
    expectOneMessage(tune(all), {part}, 2);
  }
}

TEST_F(Tune, RefusesToDisturbAJob) {
  expectOneMessage(tune({"node1"}, {{"STANDIN_GPU_USER", "1"}}),
                   {"a job is running on node0: ", "(process 1)", "--force"});
}

TEST_F(Tune, FindsOneWrongBit) {
  expectOneMessage(tune(usual({"node1", "--save"}), {{"STANDIN_WRONG_BIT", "1"}}),
                   {"gave a wrong value", "value 2047 of the result", "Do not trust"});
  EXPECT_EQ(config_.read("spark-net/profile"), "");
}

TEST_F(Tune, EndsARunThatTakesTooMuchMemory) {
  expectOneMessage(
      tune({"node1", "--force", "--nccl", folder() + "/lib/libnccl.so.2", "--memory", "16M", "--min-size", "256M"}),
      {"took too much memory", "more than 16 MiB; --memory"});
}

TEST_F(Tune, NamesTheHostOfARankThatHangs) {
  const support::Subprocess running(command(usual({"node1", "--timeout", "6"}, "60")), launch());
  std::vector<pid_t> ranks;
  ASSERT_TRUE(soon([&] { return !(ranks = processes("tune-rank", "NCCL_HOSTID=node1")).empty(); }));
  kill(ranks[0], SIGSTOP);
  expectOneMessage(running.wait(), {"the plugin's defaults", "hung: the rank did not run on node1 for 6 s"});
  EXPECT_TRUE(soon([&] { return processes().empty(); }));
}

TEST_F(Tune, LeavesNothingRunningAfterCtrlC) {
  std::signal(SIGINT, SIG_DFL);  // a script's background jobs ignore it, and so would the command
  for (const Words& words : {Words{"node1"}, Words{"node1", "--image", "present:1"}}) {
    const support::Subprocess running(command(usual(words, "60")), launch());
    ASSERT_TRUE(soon([&] { return contains(running.errors(), "as installed") && processes("tune-rank").size() == 2; }));
    kill(processes("--budget").at(0), SIGINT);
    EXPECT_TRUE(soon([&] { return processes().empty(); }));
  }
}

}  // namespace
}  // namespace spark::standin
