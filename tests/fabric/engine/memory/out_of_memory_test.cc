// Each call stack that allocates is refused in turn. The job must go on as if nothing had happened, or name the limit.
#include <gtest/gtest.h>

#include <array>
#include <optional>
#include <set>

#include "tests/fabric/engine/harness/pair.h"
#include "tests/fabric/engine/memory/allocation_failer.h"

namespace spark::fabric {
namespace {

using Refusal = AllocationFailer::Refusal;
using Site = AllocationFailer::Site;

// In a warning or an error, whatever becomes of the job.
constexpr std::array kNeverToBlame{"firewall", "driver", "frozen", "has died"};

// Its `play` is true once the job has done all that it should, and false if it failed or got stuck.
struct Job {
  const char* name;
  const char* layout;
  const char* setting;
  std::vector<std::pair<size_t, size_t>> flows;
  bool (*play)(Cluster& cluster);
  bool losesLinks = false;
};

void PrintTo(const Job& job, std::ostream* out) { *out << job.name; }

std::string errorsOf(const Cluster& cluster) {
  std::string errors;
  for (const Flow& flow : cluster.flows) errors += flow.sender.error + "\n" + flow.receiver.error + "\n";
  return errors;
}

// Whether a shortage is why two ranks have no relay cannot be known, so such an error gives its limit first.
bool blamesTheInnocent(const std::string& error) {
  const auto has = [&](const char* part) { return error.find(part) != std::string::npos; };
  const bool limitComesFirst = has("(ulimit -v, or docker --memory). If that does not help");
  return (has("cable") && !limitComesFirst) || std::ranges::any_of(kNeverToBlame, has);
}

// As NCCL's user does, it gives up at the first error.
bool await(Cluster& cluster, const std::function<bool()>& done) {
  const auto failed = [&] { return std::ranges::any_of(cluster.flows, &Flow::failed); };
  for (const Time deadline = cluster.world.now() + 70s; !failed() && cluster.world.now() < deadline;) {
    if (done()) return true;
    cluster.world.runFor(10ms);
  }
  return false;
}

// True once the last flow has delivered another message.
bool delivers(Cluster& cluster) {
  const Flow& flow = cluster.flows.back();
  const uint64_t before = flow.receiver.finished;
  return await(cluster, [&] { return flow.receiver.finished > before; });
}

// The same, on such a route.
bool carries(Cluster& cluster, size_t rails, size_t middles = 0) {
  const Flow& flow = cluster.flows.back();
  const auto routed = [&] {
    return flow.connected() && flow.route().rails.size() == rails && flow.route().middles == middles;
  };
  return await(cluster, routed) && delivers(cluster);
}

bool loseAHalfAndThenTheCable(Cluster& cluster) {
  Node& node = cluster.node(1);
  if (!carries(cluster, 2)) return false;
  node.half(0, 1).setUp(false);
  if (!carries(cluster, 1)) return false;
  node.half(0, 0).setUp(false);
  if (!carries(cluster, 0)) return false;
  for (const int half : {0, 1}) node.half(0, half).setUp(true);
  return carries(cluster, 2);
}

// Nothing but an event tells of a half that the job has never had.
bool gainAHalf(Cluster& cluster) {
  Half& half = cluster.node(1).half(0, 1);
  half.setUp(false);
  if (!carries(cluster, 1)) return false;
  cluster.world.runFor(20s);
  half.setUp(true);
  return carries(cluster, 2);
}

bool loseTheQpsOfAMiddle(Cluster& cluster) {
  if (!carries(cluster, 0, 1)) return false;
  for (Half& half : cluster.node(1).halves) half.failQps();
  cluster.world.runFor(kTrickle.pause);  // for a message that had got past the middle
  return carries(cluster, 0, 1);
}

bool carryOverTwoMiddles(Cluster& cluster) { return carries(cluster, 0, 2); }

const std::vector<Job> kJobs{
    {"Recovering", "SubnetPerHalf", "NCCL_SPARK_TCP_FALLBACK=auto", {{0, 1}}, loseAHalfAndThenTheCable, true},
    {"Growing", "SubnetPerHalf", "NCCL_SPARK_TCP_FALLBACK=auto", {{0, 1}}, gainAHalf},
    {"Relaying", "LineOf4", "NCCL_SPARK_TCP_FALLBACK=never", {{0, 1}, {1, 2}, {0, 2}}, loseTheQpsOfAMiddle},
    {"RelayingTwice",
     "LineOf4",
     "NCCL_SPARK_TCP_FALLBACK=never",
     {{0, 1}, {1, 2}, {2, 3}, {0, 3}},
     carryOverTwoMiddles},
};

// The first run also allocates whatever the program makes only once, so its numbers are not those of later runs.
std::vector<Site> sitesOf(const std::function<std::vector<Site>(Refusal, uint64_t)>& run) {
  run(Refusal::kNone, 0);
  return run(Refusal::kNone, 0);
}

class OutOfMemory : public testing::TestWithParam<Job> {
 protected:
  struct Run : Cluster {
    Run() : Cluster(layouts::named(GetParam().layout), {GetParam().setting}) {
      // Only the last carries anything, so that no error of the others hides what becomes of it.
      for (const auto& ends : GetParam().flows)
        addFlow(ends.first, ends.second, ends == GetParam().flows.back() ? kTrickle : Load{.messages = 0});
    }
  };

  static std::vector<Site> findSites() {
    return sitesOf([](Refusal refusal, uint64_t first) {
      Run run;
      std::optional<AllocationFailer> failer(std::in_place, refusal, first);
      const bool succeeded = GetParam().play(run);
      const std::vector<Site> sites = failer->sites();
      failer.reset();
      EXPECT_TRUE(succeeded) << run.transcript();
      return sites;
    });
  }

  // NCCL goes on after an error from a call that closes.
  static void closeAll(Run& run) {
    for (Flow& flow : run.flows)
      for (Flow::Side* side : {&flow.receiver, &flow.sender}) {
        try {
          flow.close(*side);
        } catch (const std::bad_alloc&) {
          side->closed = true;
        }
        run.world.runFor(1ms);
      }
    for (Rank& rank : run.ranks) rank.stop();
  }

  // A process refuses to connect to a peer that it has ended.
  static bool hasEndedAPeer(Run& run) {
    std::vector<const Flow*> fresh;
    const size_t last = GetParam().flows.back().second;
    for (size_t from = 0; from <= last; from++)
      for (size_t to = 0; to <= last; to++)
        if (from != to) fresh.push_back(&run.addFlow(from, to, kTrickle));
    const auto refused = [](const Flow* flow) { return flow->sender.cause == Cause::kOutOfResources; };
    return run.world.runUntil([&] { return std::ranges::any_of(fresh, refused); }, 2s);
  }

  static void expectSuccessOrTheLimit(Refusal refusal, uint64_t first) {
    SCOPED_TRACE(testing::Message() << "refusal " << static_cast<int>(refusal) << " from allocation " << first);
    Run run;
    std::optional<AllocationFailer> failer(std::in_place, refusal, first);
    const bool succeeded = GetParam().play(run);
    const bool limps = !succeeded && refusal == Refusal::kWholeSite && delivers(run);
    const size_t refused = failer->refused();
    failer.reset();
    ASSERT_GT(refused, 0U);

    if (limps) {
      EXPECT_GT(run.alertsWith("ulimit -v"), 0) << run.transcript();
    } else if (!succeeded) {
      const std::string errors = errorsOf(run);
      EXPECT_NE(errors.find("ulimit -v"), std::string::npos) << errors << run.transcript();
      for (const Flow& flow : run.flows)
        for (const Flow::Side* side : {&flow.sender, &flow.receiver})
          EXPECT_FALSE(blamesTheInnocent(side->error)) << side->error << run.transcript();
      // A relay may be lost only along with a peer, and not merely because some news was.
      if (refusal == Refusal::kOne && errors.find("may be why") != std::string::npos) {
        EXPECT_TRUE(hasEndedAPeer(run)) << errors << run.transcript();
      }
      // The other ranks may only see this one go, but none may be sent half a message.
      run.world.runFor(2s);
      EXPECT_EQ(errorsOf(run).find("malformed"), std::string::npos) << errorsOf(run);
    }
    for (const char* innocent : kNeverToBlame) EXPECT_EQ(run.alertsWith(innocent), 0) << innocent << run.transcript();
    EXPECT_TRUE(GetParam().losesLinks || run.alertsWith("went down") == 0) << run.transcript();
    EXPECT_EQ(run.abort(), "");
  }
};

TEST_P(OutOfMemory, AtAnyAllocationIsSurvivedOrNamed) {
  const std::vector<Site> sites = findSites();
  ASSERT_GT(sites.size(), 400U) << "the engine's allocations are seen";
  for (const Site& site : sites) {
    for (const uint64_t number : std::set{site.first, site.last}) expectSuccessOrTheLimit(Refusal::kOne, number);
    expectSuccessOrTheLimit(Refusal::kSeveral, site.first);
  }
}

TEST_P(OutOfMemory, ForGoodAtAnyAllocationIsSurvivedOrNamed) {
  for (const Site& site : findSites()) expectSuccessOrTheLimit(Refusal::kWholeSite, site.first);
}

TEST_P(OutOfMemory, DuringClosingHarmsNothing) {
  const auto closeWith = [](Refusal refusal, uint64_t first) {
    SCOPED_TRACE(testing::Message() << "refusal " << static_cast<int>(refusal) << " from allocation " << first);
    Run run;
    EXPECT_TRUE(delivers(run));
    std::optional<AllocationFailer> failer(std::in_place, refusal, first);
    closeAll(run);
    const std::vector<Site> sites = failer->sites();
    EXPECT_EQ(failer->refused() > 0, refusal != Refusal::kNone);
    failer.reset();
    EXPECT_EQ(run.abort(), "");
    return sites;
  };
  const std::vector<Site> sites = sitesOf(closeWith);
  ASSERT_GT(sites.size(), 20U) << "the engine's allocations are seen";
  for (const Site& site : sites)
    for (const Refusal refusal : {Refusal::kOne, Refusal::kSeveral, Refusal::kWholeSite})
      closeWith(refusal, site.first);
}

INSTANTIATE_TEST_SUITE_P(While, OutOfMemory, testing::ValuesIn(kJobs), [](const auto& row) { return row.param.name; });

TEST(OutOfMemoryWarning, IsSaidEvenIfSayingItRunsOutAtFirst) {
  const auto warnDespite = [](Refusal refusal, uint64_t first) {
    Pair pair;
    HandleBytes handle{};
    pair.rank(0).listen(1, handle);
    pair.world.runFor(1s);
    pair.rank(0).process.sockets.outOfMemory = true;
    std::optional<AllocationFailer> failer(std::in_place, refusal, first);
    pair.world.runFor(1s);
    const std::vector<Site> sites = failer->sites();
    failer.reset();
    EXPECT_GT(pair.alertsWith("ulimit -v"), 0) << first;
    return sites;
  };
  const std::vector<Site> sites = sitesOf(warnDespite);
  ASSERT_GT(sites.size(), 10U);
  for (const Site& site : sites) warnDespite(Refusal::kOne, site.first);
}

TEST(OutOfMemoryForGood, ForANewPeerIsNamedByItsCallerToo) {
  size_t turnedAway = 0;
  const auto callDespite = [&](Refusal refusal, uint64_t first) {
    Pair pair;
    const Flow& flow = pair.addFlow(0, 1, kTrickle);
    std::optional<AllocationFailer> failer(std::in_place, refusal, first);
    // Unlike in the sweep, the rank that fails first does not end the job.
    pair.world.runUntil([&] { return flow.connected() || !flow.sender.error.empty(); }, 70s);
    if (!flow.connected()) pair.world.runFor(1s);
    const std::vector<Site> sites = failer->sites();
    failer.reset();
    if (flow.receiver.error.find("cannot accept") != std::string::npos) {
      // A call that was never taken cannot be answered, and waits for the process to end.
      turnedAway += flow.sender.error.empty() ? 0 : 1;
      EXPECT_TRUE(flow.sender.error.empty() || flow.sender.cause == Cause::kOutOfResources) << flow.sender.error;
    }
    EXPECT_EQ(pair.abort(), "");
    return sites;
  };
  const std::vector<Site> sites = sitesOf(callDespite);
  ASSERT_GT(sites.size(), 100U);
  for (const Site& site : sites) callDespite(Refusal::kWholeSite, site.first);
  EXPECT_GT(turnedAway, 10U);
}

}  // namespace
}  // namespace spark::fabric
