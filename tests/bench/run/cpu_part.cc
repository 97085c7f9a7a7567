// Instructions, doorbells and completions, counted by callgrind in one process that is connected to itself.
#include "spark/text.h"
#include "tests/bench/run/parts.h"
#include "tests/bench/run/profile.h"
#include "tests/bench/run/ranks.h"

namespace spark::bench {
namespace {

constexpr size_t kCountedRounds = 3;
constexpr size_t kSmall = 1024;
constexpr size_t kLarge = 256 * kKiB;
// For each connection: a whole number of every transport's periods of signalling and of posting receives.
constexpr size_t kPeriod = 256;

// For each message, or each test.
struct Costs {
  Sample instructions, systemCalls, allocations, doorbells, completions, polls, receivePosts, verbsWork, allVerbsWork;
};

class CountedRank {
 public:
  CountedRank(Contender contender, const Paths& paths, size_t connections) {
    rank_ = startOnHost(
        rankCommand(contender, paths.nccl, folder_.environment(0),
                    {"valgrind", "-q", "--tool=callgrind", "--instr-atstart=no", "--collect-atstart=no",
                     "--collect-systime=yes", "--compress-strings=no", "--fair-sched=yes", "--separate-threads=yes",
                     "--vgdb=no", "--callgrind-out-file=" + folder_.path() + "/profile"}));
    rank_->ask("join " + rank_->ask(format("listen %zu", connections)));
    count(format("countMessages %zu %zu", kSmall, connections), 1, 1);  // binds symbols and reads settings
  }

  Costs messages(size_t bytes, size_t messages, size_t rounds = kCountedRounds) {
    return count(format("countMessages %zu %zu", bytes, messages), messages, rounds);
  }

  Costs emptyTests() { return count(format("countEmptyTests %zu", kPeriod), kPeriod, kCountedRounds); }

 private:
  Costs count(const std::string& command, size_t items, size_t rounds) {
    Costs costs;
    const auto note = [&](Sample& sample, double total) {
      sample.values.push_back(total / static_cast<double>(items));
    };
    for (size_t round = 0; round < rounds; round++) {
      const double before = std::stod(rank_->ask("completions"));
      rank_->ask(command);
      const double completions = std::stod(rank_->ask("completions")) - before;
      const Profile profile = readProfile(format("%s/profile.%d-01", folder_.path().c_str(), ++dumps_));
      note(costs.instructions, profile.instructions);
      note(costs.systemCalls, profile.systemCalls);
      note(costs.allocations, profile.allocations);
      note(costs.doorbells, profile.doorbells);
      note(costs.completions, completions);
      note(costs.polls, profile.polls);
      note(costs.receivePosts, profile.receivePosts);
      note(costs.verbsWork, profile.doorbells + completions);
      note(costs.allVerbsWork, profile.doorbells + completions + profile.receivePosts);
    }
    return costs;
  }

  FabricFolder folder_;
  std::unique_ptr<Rank> rank_;
  int dumps_ = 0;
};

void noteCosts(Report& report, const std::string& work, const Costs& costs) {
  report.note(
      format("%s: instructions. Doorbells %.3f, completions %.3f, polls %.3f, receive posts %.3f", work.c_str(),
             costs.doorbells.median(), costs.completions.median(), costs.polls.median(), costs.receivePosts.median()),
      costs.instructions);
}

}  // namespace

void measureCpu(Report& report, const Paths& paths) {
  report.beginRig("cpu", "callgrind over the drop-in fabric. A transport's own instructions, without the provider's");
  std::array<Costs, kRdmaContenders> small, large, empty;
  for (const Contender contender : {kSpark, kDefault, kFused}) {
    CountedRank rank(contender, paths, 1);
    const std::string name = kContenderNames[contender];
    noteCosts(report, name + ", 1 KiB", small[contender] = rank.messages(kSmall, kPeriod));
    noteCosts(report, name + ", 256 KiB", large[contender] = rank.messages(kLarge, kPeriod, 1));
    noteCosts(report, name + ", empty test", empty[contender] = rank.emptyTests());
  }
  const Sample& ours = small[kSpark].instructions;
  report.row("instructions per small message / default", ours / small[kDefault].instructions, atMost(0.7));
  report.row("instructions per small message / fused", ours / small[kFused].instructions, atMost(0.5));
  report.row("instructions per empty test / default", empty[kSpark].instructions / empty[kDefault].instructions,
             atMost(0.7));
  report.row("doorbells and completions per small message / default",
             small[kSpark].verbsWork / small[kDefault].verbsWork, atMost(1));
  report.note("  with posts of receives", small[kSpark].allVerbsWork / small[kDefault].allVerbsWork);
  report.row("doorbells and completions per large message / fused", large[kSpark].verbsWork / large[kFused].verbsWork,
             atMost(1));
  report.note("  with posts of receives", large[kSpark].allVerbsWork / large[kFused].allVerbsWork);
  for (const auto& [size, costs] : {std::pair("small", small[kSpark]), std::pair("large", large[kSpark])}) {
    report.row(format("allocations per %s message", size), costs.allocations, atMost(0));
    report.row(format("system calls per %s message", size), costs.systemCalls, atMost(0));
  }

  const auto on = [&](size_t connections) {
    return CountedRank(kSpark, paths, connections).messages(kSmall, 16 * connections, 1).instructions;
  };
  report.row("instructions per small message, 320 connections / 32", on(320) / on(32), atMost(1.1));
}

}  // namespace spark::bench
