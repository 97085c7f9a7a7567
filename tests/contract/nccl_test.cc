// What the library does to NCCL itself: the channel cap, the tuner's tables, and its answers to NCCL's faults.

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/contract/suite.h"

namespace spark::contract {
namespace {

constexpr int kTunedChannels = 4;

// Starts a communicator's tuner, and returns the channels that it chooses for a 1 MiB all-reduce, or 0.
template <class Table = nccl::TunerV6>
int askTuner(const Rank& rank, size_t nodes, const std::string& symbol = "ncclTunerPlugin_v6") {
  const auto& tuner = *static_cast<const Table*>(findTable(rank.pluginLibrary, symbol));
  EXPECT_STREQ(tuner.name, "spark");
  void* context = nullptr;
  if constexpr (std::is_same_v<Table, nccl::TunerV4>) {
    EXPECT_EQ(tuner.init(4, nodes, rank.logger, &context), Result::kSuccess);
  } else {
    EXPECT_EQ(tuner.init(&context, 1, 4, nodes, rank.logger, nullptr, nullptr), Result::kSuccess);
  }

  float costs[nccl::kAlgorithms][nccl::kProtocols] = {};
  int channels = 0;
  EXPECT_EQ(tuner.getCollInfo(context, nccl::Collective::kAllReduce, kMiB, 1, reinterpret_cast<float**>(costs),
                              nccl::kAlgorithms, nccl::kProtocols, 0, &channels),
            Result::kSuccess);
  EXPECT_EQ(costs[nccl::kRing][nccl::kSimple], 0);
  EXPECT_EQ(costs[nccl::kRing][nccl::kLl128] > 0, channels != 0);

  if constexpr (std::is_same_v<Table, nccl::TunerV4>) {
    EXPECT_EQ(tuner.destroy(context), Result::kSuccess);
  } else {
    EXPECT_EQ(tuner.finalize(context), Result::kSuccess);
  }
  return channels;
}

int channelCap() {
  const char* value = std::getenv("NCCL_MAX_NCHANNELS");
  return value ? std::stoi(value) : 0;
}

// What NCCL would find if it opened a plugin by its default name now.
const void* loadedTable(const char* name, const char* symbol) {
  void* library = dlopen(name, RTLD_NOW | RTLD_NOLOAD);
  return library ? dlsym(library, symbol) : nullptr;
}

const void* defaultPlugin() { return loadedTable("libnccl-net.so", "ncclNetPlugin_v11"); }
const void* defaultTuner() { return loadedTable("libnccl-tuner.so", "ncclTunerPlugin_v4"); }

TEST_P(EveryVersion, InitCapsTheChannels) {
  runRanks(1, [](Rank& rank) {
    rank.net();
    EXPECT_EQ(channelCap(), 8);
  });
}

TEST(Nccl, EveryTunerVersionActsAcrossHostsAndNotOnOne) {
  run({.ranks = 1}, [](Rank& rank) {
    for (const size_t nodes : {1, 4}) {
      const int expected = nodes > 1 ? kTunedChannels : 0;
      EXPECT_EQ(askTuner<nccl::TunerV4>(rank, nodes, "ncclTunerPlugin_v4"), expected);
      EXPECT_EQ(askTuner<nccl::TunerV5>(rank, nodes, "ncclTunerPlugin_v5"), expected);
      EXPECT_EQ(askTuner(rank, nodes), expected);
    }
  });
}

// Advice waits for a communicator that spans hosts, and is then given once.
void expectAdvice(Rank& rank, const Lines& phrases) {
  rank.net();
  askTuner(rank, 1);
  rank.link().exchange({100});
  EXPECT_EQ(rank.takeStderr(), Lines{});
  askTuner(rank, 2);
  askTuner(rank, 2);
  EXPECT_TRUE(saysOneLineWith(rank, phrases));
}

TEST(Nccl, AnotherNetworkBypassesTheCapTheTunerAndTheDefaultName) {
  run({.ranks = 1, .version = 11, .settings = {"NCCL_NET=IB", "NCCL_MIN_NCHANNELS=32"}}, [](Rank& rank) {
    expectAdvice(rank, {"NCCL_NET=IB", "unset"});
    EXPECT_EQ(channelCap(), 0);
    EXPECT_EQ(askTuner(rank, 2), 0);
    EXPECT_EQ(defaultPlugin(), nullptr);
  });
  run({.ranks = 1, .settings = {"NCCL_NET=Spark"}}, [](Rank& rank) { EXPECT_EQ(askTuner(rank, 2), kTunedChannels); });
}

TEST(Nccl, MinimumAboveTheCapIsAdvisedAgainst) {
  const Job job{.ranks = 1, .settings = {"NCCL_MIN_NCHANNELS=32"}};
  run(job, [](Rank& rank) { expectAdvice(rank, {"588 MiB", "unset NCCL_MIN_NCHANNELS"}); });
  run(job, [](Rank& rank) {
    rank.link();  // with another tuner in place of ours
    EXPECT_TRUE(saysOneLineWith(rank, {"unset NCCL_MIN_NCHANNELS"}));
  });
}

TEST(Nccl, ReleaseWithAKnownHangIsNamedWhetherOrNotItExportsItsVersion) {
  const auto expectNamed = [](const char* library, const Lines& phrases) {
    run({.ranks = 1}, [&](Rank& rank) {
      rank.logger = reinterpret_cast<nccl::Logger>(const_cast<void*>(findTable(library, "standInLogger")));
      expectAdvice(rank, phrases);
    });
  };
  expectNamed(SPARK_SHARED_NCCL_LIBRARY, {"NCCL 2.28.9", "2.29.3"});
  expectNamed(SPARK_STATIC_NCCL_LIBRARY, {"NCCL 2.30.4", "2.30.7"});
}

TEST_P(EveryVersion, DefaultPluginNameLeadsHereOnlyForReleasesThatForgetOurs) {
  runRanks(1, [](Rank& rank) {
    rank.newCommunicator();
    EXPECT_EQ(defaultPlugin(), GetParam() == 11 ? findTable(rank.pluginLibrary, "ncclNetPlugin_v11") : nullptr);
  });
}

TEST(Nccl, DefaultTunerNameLeadsHereOnlyOnceAnOldReleaseHasChosenOurs) {
  run({.ranks = 1, .version = 10}, [](Rank& rank) {
    rank.net();
    askTuner(rank, 2);
    EXPECT_EQ(defaultTuner(), nullptr);
    askTuner<nccl::TunerV4>(rank, 2, "ncclTunerPlugin_v4");
    EXPECT_EQ(defaultTuner(), findTable(rank.pluginLibrary, "ncclTunerPlugin_v4"));
  });
}

TEST(Nccl, AnotherDefaultTunerReplacesOursUnlessOursIsNamed) {
  run({.ranks = 1}, [](Rank& rank) {
    ASSERT_NE(dlopen(SPARK_OTHER_TUNER_LIBRARY, RTLD_NOW), nullptr);
    expectAdvice(rank, {SPARK_OTHER_TUNER_LIBRARY, "LL128", "NCCL_TUNER_PLUGIN=libnccl-net-spark.so"});
    EXPECT_EQ(askTuner(rank, 2), 0);
  });
  run({.ranks = 1, .settings = {"NCCL_TUNER_PLUGIN=libnccl-net-spark.so"}}, [](Rank& rank) {
    ASSERT_NE(dlopen(SPARK_OTHER_TUNER_LIBRARY, RTLD_NOW), nullptr);
    EXPECT_EQ(askTuner(rank, 2), kTunedChannels);
  });
}

TEST(Nccl, AForkedChildDoesNotTakeOurAliasForAnotherTuner) {
  run({.ranks = 1, .version = 10}, [](Rank& rank) {
    rank.net();
    askTuner<nccl::TunerV4>(rank, 2, "ncclTunerPlugin_v4");
    const pid_t child = fork();
    if (child == 0) _exit(askTuner(rank, 2));
    int status = 0;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(WEXITSTATUS(status), kTunedChannels);
  });
}

TEST(Nccl, DefaultPluginThatIsAlreadyLoadedIsNotDisplaced) {
  run({.ranks = 1, .version = 11}, [](Rank& rank) {
    void* other = dlopen(SPARK_OTHER_PLUGIN_LIBRARY, RTLD_NOW);
    expectAdvice(rank, {"other libnccl-net.so"});
    EXPECT_EQ(dlopen("libnccl-net.so", RTLD_NOW), other);
  });
}

}  // namespace
}  // namespace spark::contract
